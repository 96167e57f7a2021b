"""``gpbayes examples``."""

from pathlib import Path
from typing import Annotated

import typer

from gpbayes.api.examples import copy_examples
from gpbayes.cli.terminal import say
from gpbayes.spec.errors import for_shell


def examples(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put them.")],
) -> None:
    """Copy the example models and their data into a folder."""
    models = copy_examples(folder)
    say(f"Models in {folder / 'models'}: {', '.join(model.stem for model in models)}.")
    say(f"Try: gpbayes check {for_shell(str(folder / 'models' / 'mcycle.toml'))}")
