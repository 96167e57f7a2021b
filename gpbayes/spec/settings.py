"""What the user says about one parameter: a number, a prior, a duration or nothing."""

from gpbayes.spec.durations import Duration
from gpbayes.spec.errors import InputError
from gpbayes.spec.priors import Normal, Prior, finite_number

type Setting = float | Prior | Duration | None
type Given = Setting | str  # As it is typed: a duration may still be text.


def setting(given: Given, what: str, *, timed: bool = False, zero: bool = False) -> Setting:
    """Check the setting of a scale, which may be a duration if `timed` and 0 if `zero`."""
    if isinstance(given, Normal):
        raise InputError(
            f"{what} cannot be negative, so {given} is no prior for it. Try LogNormal."
        )
    if given is None or isinstance(given, Prior):
        return given
    if timed and isinstance(given, str | Duration):
        return Duration.parse(str(given))
    value = finite_number(given, what)
    if value < 0 or (value == 0 and not zero):
        raise InputError(f"{what} must be positive, not {value:g}.")
    return value


def written(value: object) -> str:
    """A setting or a column name as it is typed in an expression."""
    match value:
        case tuple():
            return f"[{', '.join(map(written, value))}]"
        case str() | Duration():
            return repr(str(value))
        case _:
            return str(value).removesuffix(".0")
