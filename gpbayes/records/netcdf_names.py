"""Names in netCDF, PyMC and ArviZ, which all read the slash in a name such as km/h as a path."""

_LOOKS_LIKE_A_SLASH = "\N{DIVISION SLASH}"


def variable_name(name: str) -> str:
    """The name under which a parameter or an engine is stored."""
    return name.replace("/", _LOOKS_LIKE_A_SLASH)


def original_name(variable: str) -> str:
    """Undo `variable_name`."""
    return variable.replace(_LOOKS_LIKE_A_SLASH, "/")
