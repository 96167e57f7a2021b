"""Hold the arguments of public functions to their annotations, and refuse those that differ.

A value is only tested, never converted, and nothing is read from an annotation before the first
call. NumPy's numbers count as numbers, and its arrays and pandas's indexes as sequences.
"""

import functools
import inspect
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, TypeAliasType, Union, Unpack, get_args, get_origin

from gpbayes.spec.errors import InputError, refuse_unknown

# What stands for each built-in type, and what a message calls it.
_PLAIN: dict[Any, tuple[Any, str]] = {
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    str: (str, "text"),
    os.PathLike: (os.PathLike, "a path"),
    NoneType: (NoneType, "None"),
}


def checked[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Refuse arguments of the wrong type or name before the work starts."""

    @functools.wraps(function)
    def with_checks(*args: P.args, **kwargs: P.kwargs) -> T:
        _refuse_misfits(function, args, kwargs)
        return function(*args, **kwargs)

    return with_checks


def checked_on_error[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Check the arguments only after an error, so that the function's own refusals come first."""

    @functools.wraps(function)
    def with_checks(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except InputError:
            raise
        except Exception:
            _refuse_misfits(function, args, kwargs)
            raise

    return with_checks


def with_checked_methods[Class: type](kind: Class) -> Class:
    """Apply `checked` to each public method that a class defines."""
    for name, method in list(vars(kind).items()):
        if inspect.isfunction(method) and not name.startswith("_"):
            setattr(kind, name, checked(method))
    return kind


_signature = functools.cache(inspect.signature)


def _refuse_misfits(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    signature = _signature(function)
    name = function.__qualname__.removesuffix(".__init__").rpartition(".")[2]
    annotations = {key: each.annotation for key, each in signature.parameters.items()}
    rest = next((p for p in signature.parameters.values() if p.kind is p.VAR_KEYWORD), None)
    if rest and get_origin(rest.annotation) is Unpack:  # Each of these options may be None.
        options = get_args(annotations.pop(rest.name))[0].__annotations__
        annotations |= {key: kind | None for key, kind in options.items()}
    if not (rest and rest.name in annotations):
        refuse_unknown(kwargs, [key for key in annotations if key != "self"], name)
    try:
        given = signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        raise InputError(f"{name}(): {error}.") from None
    given |= given.pop(rest.name if rest else "", {})
    for key, value in given.items():
        annotation, parameter = annotations.get(key, Any), signature.parameters.get(key)
        several = parameter is not None and parameter.kind is parameter.VAR_POSITIONAL
        if not all(_fits(each, annotation) for each in (value if several else [value])):
            *others, last = dict.fromkeys(map(_described, _options(annotation)))
            wanted = f"{', '.join(others)} or {last}" if others else last
            raise InputError(f"In {name}(), {key} takes {wanted}, not {_shown(value)}.") from None


def _options(annotation: Any) -> list[Any]:
    """The members of a union, through any aliases."""
    if isinstance(annotation, TypeAliasType):
        return _options(annotation.__value__)
    if get_origin(annotation) in (Union, UnionType):
        return [option for member in get_args(annotation) for option in _options(member)]
    return [NoneType if annotation is None else annotation]


def _fits(value: Any, annotation: Any) -> bool:
    return any(_is(value, option) for option in _options(annotation))


def _is(value: Any, option: Any) -> bool:
    kind, parts = get_origin(option) or option, get_args(option)
    if kind is Literal:  # Whoever reads the word names the choices.
        return isinstance(value, type(parts[0]))
    if kind in (Any, inspect.Parameter.empty) or not isinstance(kind, type):
        return True
    if kind is bool:
        return isinstance(value, bool | Integral) or type(value).__name__ == "bool"
    if kind is date:  # By name, so that neither NumPy nor pandas is imported.
        return isinstance(value, date) or type(value).__name__ in ("datetime64", "Period")
    if kind is str and isinstance(value, str):
        return "\0" not in value  # No path, and no name in netCDF, can hold one.
    if kind in _PLAIN:
        return isinstance(value, _PLAIN[kind][0]) and not isinstance(value, bool)
    if kind in (Mapping, dict) and parts:
        items = value.items() if isinstance(value, Mapping) else None
        return items is not None and all(all(map(_fits, item, parts)) for item in items)
    if kind in (Sequence, list, tuple) and parts:
        listed = isinstance(value, Collection) and not isinstance(value, str | bytes | Mapping)
        flat = getattr(value, "ndim", 1) == 1
        return listed and flat and all(_fits(item, parts[0]) for item in value)
    return isinstance(value, kind)


def _described(option: Any) -> str:
    kind, parts = get_origin(option) or option, get_args(option)
    if kind is Literal:
        return ", ".join(f'"{word}"' for word in parts)
    if kind in _PLAIN:
        return _PLAIN[kind][1]
    if kind in (Mapping, dict, Sequence, list, tuple) and parts:
        return "a dictionary" if kind in (Mapping, dict) else "a list"
    article = "an" if kind.__name__[0] in "AEIOU" else "a"
    return "True or False" if kind is bool else f"{article} {kind.__name__}"


def _shown(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 and "\n" not in text else f"this {type(value).__name__}"
