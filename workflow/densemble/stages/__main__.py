"""`python -m densemble.stages results/NAME RULE [NAME]` runs one job, for Snakemake or by hand."""

import logging
import signal
import sys
from pathlib import Path

import click

from densemble.errors import DensembleError
from densemble.parallel import usable_cores
from densemble.planning.runner import describe, run_task
from densemble.planning.tasks import Plan, plan_path, task_key


def _stop(number: int, frame: object) -> None:
    # An exception, so that unfinished files are removed and the record says what happened.
    raise DensembleError("stopped by SIGTERM (a time limit, scancel or preemption)")


@click.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.argument("rule")
@click.argument("name", default="")
@click.option("--threads", type=click.IntRange(1), default=usable_cores)
def main(folder: Path, rule: str, name: str, threads: int) -> None:
    """Run one job of the plan that the last run saved in FOLDER."""
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("densemble").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, _stop)
    key = task_key(rule, name)
    try:
        run_task(Plan.load(plan_path(folder)), key, threads)
    except (DensembleError, OSError) as error:
        click.echo(f"densemble: {key}: {describe(error)}", err=True)
        sys.exit(getattr(error, "exit_code", 1))


main()
