"""Run one job. A rule describes it on standard input; a user names an output to have its job repeated."""

import ast
import atexit
import gc
import logging
import signal
import sys
from pathlib import Path

import click

from densemble.errors import DensembleError, InputError
from densemble.parallel import usable_cores
from densemble.planning.calls import Call
from densemble.planning.records import read_records
from densemble.planning.runner import describe, run_call


def _stop(number: int, frame: object) -> None:
    # An exception, so that unfinished files are removed and the record says what happened.
    raise DensembleError("stopped by SIGTERM (a time limit, scancel or preemption)")


def _last_call(output: Path) -> Call:
    for record in read_records(Path(*output.parts[:2])).values():
        if str(output) in record.call.get("outputs", ()):
            return Call(**record.call)
    raise InputError(f"{output}: no job has started on this output; have Snakemake make it")


@click.command()
@click.argument("output", required=False, type=click.Path(path_type=Path))
@click.option("--rule", hidden=True)
@click.option("--threads", type=click.IntRange(1), default=usable_cores)
def main(output: Path | None, rule: str | None, threads: int) -> None:
    """Make OUTPUT, such as results/full/members/gaussian-00, as its job last tried to."""
    if not (output or rule):
        raise click.UsageError("name an OUTPUT")
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("densemble").setLevel(logging.INFO)
    # As in the command: collecting among torch's lasting objects is time lost.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, _stop)
    # For users' plug-ins. It comes last, so that a random.py there cannot hide a library.
    sys.path.append(str(Path.cwd()))
    try:
        if output:
            call = _last_call(output)
        else:
            job, settings = ast.literal_eval(sys.stdin.buffer.read().decode())
            call = Call(**job, rule=str(rule).strip("{}"), settings=settings)
        run_call(call, threads)
    except (DensembleError, OSError) as error:
        click.echo(f"densemble: {describe(error)}", err=True)
        sys.exit(getattr(error, "exit_code", 1))


main()
