"""`densemble status`: the progress of a running workflow."""

from dataclasses import asdict
from datetime import timedelta
from pathlib import Path

import click
from tabulate import tabulate

from densemble.commands.output import json_option, report
from densemble.planning.progress import STATES, MemberProgress, Progress, latest_run, read_progress


@click.command()
@click.argument("name", required=False)
@json_option
def command(name: str | None, as_json: bool) -> None:
    """Show the jobs of a run, and each member's epoch, validation loss and time left.

    NAME is the run's name or its folder. The default is the run that was started last in this folder.
    """
    if name is None:
        folder = latest_run()
    else:
        folder = Path("results", name) if Path("results", name).is_dir() else Path(name)
    progress = read_progress(folder)
    report(asdict(progress), _summary(progress), as_json)


def _summary(progress: Progress) -> str:
    jobs = [[rule, *(count or "" for count in counts.values())] for rule, counts in progress.rules.items()]
    parts = [f"{progress.folder}", tabulate(jobs, ["rule", *STATES])]
    if progress.members:
        headers = ["member", "state", "epoch", "loss", "time left"]
        parts.append(tabulate(map(_member_row, progress.members), headers, floatfmt=".4f"))
    if progress.failures:
        parts.append("\n".join(f"{key} failed: {error}" for key, error in progress.failures.items()))
    return "\n\n".join([*parts, str(progress.usage)])


def _member_row(member: MemberProgress) -> list[object]:
    epoch = None if member.epoch is None else f"{member.epoch:.2f} of {member.epochs:.3g}"
    left = None if member.seconds_left is None else str(timedelta(seconds=round(member.seconds_left)))
    return [member.name, member.state, epoch, member.loss, left]
