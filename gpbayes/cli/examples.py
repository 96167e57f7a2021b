"""``gpbayes examples``."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from gpbayes.api.examples import copy_examples
from gpbayes.cli.terminal import say


def examples(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put them.")],
) -> None:
    """Copy the example models and their data into a folder."""
    models = copy_examples(folder)
    say(f"Models in {folder / 'models'}: {', '.join(model.stem for model in models)}.")
    say(f"Try: gpbayes check {shlex.quote(str(folder / 'models' / 'mcycle.toml'))}")
