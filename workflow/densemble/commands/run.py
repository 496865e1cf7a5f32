"""`densemble run`: the installed workflow, in any folder."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from densemble.commands.output import INPUT_FILE
from densemble.planning.configuration import ROOT, preset_path
from densemble.storage.yaml_files import read_yaml


def snakemake_command(
    files: Sequence[Path], profile: str = "local", options: Sequence[str] = ()
) -> list[str]:
    """The Snakemake command that runs the workflow in the current folder, configured by `files`."""
    bundled = ROOT / "profiles" / profile
    return [
        *(sys.executable, "-m", "snakemake"),
        *(["--configfile", *map(str, files)] if files else []),
        *("--snakefile", str(ROOT / "Snakefile")),
        *("--profile", str(bundled) if bundled.is_dir() and not Path(profile).is_dir() else profile),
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
        # Snakemake would stumble over a malformed file first, and not say where.
        read_yaml(file)
    words = snakemake_command([*([preset_path(preset)] if preset else []), *files], profile, options)
    # Users' labels become file names, whatever the locale.
    os.execve(words[0], words, os.environ | {"PYTHONUTF8": "1"})
