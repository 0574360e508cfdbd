"""`vecexplore lab`: hand out the lessons, and open JupyterLab on them."""

import os
import shutil
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

_PACKAGE = Path(__file__).parent


def lessons() -> list[Path]:
    """A wheel has them inside the package, and a checkout beside it."""
    packaged = _PACKAGE / "notebooks"
    return sorted(
        (packaged if packaged.is_dir() else _PACKAGE.parent / "notebooks").glob("*.ipynb")
    )


def hand_out(directory: Path) -> list[Path]:
    """Copy each lesson that `directory` lacks. One that is there may hold the user's work."""
    directory.mkdir(parents=True, exist_ok=True)
    copies = [directory / lesson.name for lesson in lessons()]
    for lesson, copy in zip(lessons(), copies):
        if not copy.exists():
            shutil.copyfile(lesson, copy)
    return copies


def do_lab(options: Namespace) -> int:
    first, *_ = hand_out(Path(options.directory or "lessons").resolve())
    command = [sys.executable, "-m", "jupyterlab", str(first), *options.rest]
    if os.name == "nt":
        return subprocess.call(command)
    if os.geteuid() == 0:  # as in most containers
        command.append("--allow-root")
    # Jupyter takes over this process, so that Ctrl-C and other signals reach it.
    os.execv(sys.executable, command)
