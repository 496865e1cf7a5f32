"""`densemble run`: the installed workflow, in any folder."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from densemble.caches import cache_home
from densemble.commands.output import INPUT_FILE
from densemble.planning.configuration import ROOT, preset_path, read_settings


def snakemake_command(
    files: Sequence[Path], profile: str = "local", options: Sequence[str] = ()
) -> list[str]:
    """The Snakemake command that runs the workflow in the current folder, configured by `files`."""
    # A folder of the same name, such as slurm/ for logs, is no profile.
    own = (
        Path(profile).is_file()
        or any(Path(profile).glob("config*.yaml"))
        or any(Path(profile).glob("profile*.yaml"))
    )
    bundled = ROOT / "profiles" / profile
    return [
        *(sys.executable, "-m", "snakemake"),
        *(["--configfile", *map(str, files)] if files else []),
        *("--snakefile", str(ROOT / "Snakefile")),
        *("--profile", str(bundled) if bundled.is_dir() and not own else profile),
        # An option with one value comes last, so that a target in `options` is not taken for a file.
        *("--directory", "."),
        *map(_nested, options),
    ]


def _nested(word: str) -> str:
    """Snakemake's --config takes training={steps: 5}, and not the training.steps=5 that people type."""
    if not (match := re.fullmatch(r"(\w+)\.([\w.-]+)=(.*)", word)):
        return word
    top, inner, value = match.groups()
    for key in reversed(inner.split(".")):
        value = f"{{{key}: {value}}}"
    return f"{top}={value}"


@click.command(context_settings={"ignore_unknown_options": True})
@click.option("--preset", help="A ready-made configuration, such as smoke, quick or paper.")
@click.option(
    "--configfile",
    "--configfiles",
    "files",
    type=INPUT_FILE,
    multiple=True,
    help="Your own settings, laid over the preset. Default: ./config.yaml, if there is one and no preset.",
)
@click.option("--profile", default="local", help="local, slurm, or the folder of a Snakemake profile.")
@click.argument("options", nargs=-1, type=click.UNPROCESSED, metavar="[FILE.yaml] [SNAKEMAKE OPTIONS]")
def command(preset: str | None, files: tuple[Path, ...], profile: str, options: tuple[str, ...]) -> None:
    """Run the workflow in the current folder. Results go to results/NAME/."""
    while options and options[0].lower().endswith((".yaml", ".yml")):
        files, options = (*files, Path(options[0])), options[1:]
    if not (preset or files) and Path("config.yaml").is_file():
        files = (Path("config.yaml"),)
    for file in files:
        # Snakemake would stumble over a malformed file first, and not say where, or run a template.
        read_settings(file)
    words = snakemake_command([*([preset_path(preset)] if preset else []), *files], profile, options)
    environment = {
        # Users' labels become file names, whatever the locale.
        "PYTHONUTF8": "1",
        # Or a random.py in the working folder would take the library's place, here and in cluster jobs.
        "PYTHONSAFEPATH": "1",
        # Snakemake keeps a cache there.
        "XDG_CACHE_HOME": str(cache_home()),
    }
    os.execve(words[0], words, os.environ | environment)
