"""`python -m densemble.stages OUTPUT` runs the job that makes OUTPUT, for Snakemake or by hand."""

import atexit
import gc
import logging
import signal
import sys
from pathlib import Path

import click

from densemble.errors import DensembleError, InputError
from densemble.parallel import usable_cores
from densemble.planning.runner import describe, run_task
from densemble.planning.tasks import Plan, plan_path


def _stop(number: int, frame: object) -> None:
    # An exception, so that unfinished files are removed and the record says what happened.
    raise DensembleError("stopped by SIGTERM (a time limit, scancel or preemption)")


@click.command()
@click.argument("outputs", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--threads", type=click.IntRange(1), default=usable_cores)
def main(outputs: tuple[Path, ...], threads: int) -> None:
    """Make OUTPUTS, such as results/full/members/gaussian-00, as the last run planned them."""
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("densemble").setLevel(logging.INFO)
    # As in the command: collecting among torch's lasting objects is time lost.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, _stop)
    try:
        plan = Plan.load(plan_path(Path(*outputs[0].parts[:2])))
        task, *others = (plan.maker(str(output)) for output in outputs)
        if any(other is not task for other in others):
            raise InputError("these outputs belong to several jobs; name those of one")
        run_task(plan, task, threads)
    except (DensembleError, OSError) as error:
        click.echo(f"densemble: {describe(error)}", err=True)
        sys.exit(getattr(error, "exit_code", 1))


main()
