"""Copy the shipped models and their data out of the package."""

import filecmp
import shutil
from pathlib import Path

from gpbayes.spec.errors import InputError

_PACKAGE = Path(__file__).parents[1]
# A wheel holds them inside the package, and a checkout beside it.
SHIPPED = _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parent


def copy_examples(folder: Path) -> list[Path]:
    """Write ``models/`` and ``data/`` into `folder`, and return the model files."""
    sources = sorted(path for name in ("models", "data") for path in (SHIPPED / name).glob("*.*"))
    copies = {source: folder / source.relative_to(SHIPPED) for source in sources}
    try:
        for source, copy in copies.items():
            if copy.exists() and not filecmp.cmp(source, copy, shallow=False):
                raise InputError(
                    f"{copy} exists and differs from the example. Choose another folder."
                )
        for source, copy in copies.items():
            if not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, copy)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
    return [copy for copy in copies.values() if copy.suffix == ".toml"]
