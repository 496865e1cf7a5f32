"""`python -m densemble.stages OUTPUT` runs the job that makes OUTPUT, for Snakemake or by hand."""

import atexit
import gc
import logging
import signal
import sys
from pathlib import Path

import click

from densemble.errors import DensembleError
from densemble.parallel import usable_cores
from densemble.planning.runner import describe, run_task
from densemble.planning.tasks import Plan, plan_path


def _stop(number: int, frame: object) -> None:
    # An exception, so that unfinished files are removed and the record says what happened.
    raise DensembleError("stopped by SIGTERM (a time limit, scancel or preemption)")


@click.command()
@click.argument("output", type=click.Path(path_type=Path))
@click.option("--threads", type=click.IntRange(1), default=usable_cores)
def main(output: Path, threads: int) -> None:
    """Make OUTPUT, such as results/full/members/gaussian-00, as the last run of the workflow planned it."""
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("densemble").setLevel(logging.INFO)
    # As in the command: collecting among torch's lasting objects is time lost.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, _stop)
    try:
        plan = Plan.load(plan_path(Path(*output.parts[:2])))
        run_task(plan, plan.maker(str(output)), threads)
    except (DensembleError, OSError) as error:
        click.echo(f"densemble: {describe(error)}", err=True)
        sys.exit(getattr(error, "exit_code", 1))


main()
