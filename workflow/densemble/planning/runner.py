"""Run one job of a saved plan, and record what it ran with."""

import importlib
import logging
import os
import platform
import resource
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from glob import escape
from pathlib import Path

from densemble.digest import code_digest
from densemble.errors import DensembleError
from densemble.planning.contents import content_of
from densemble.planning.gpus import claim_gpu
from densemble.planning.records import HEARTBEAT_SECONDS, Attempt, Record, record_path
from densemble.planning.tasks import Plan, Task

# Set by the driver of a local run to the GPUs that its jobs share. A cluster hands out its own.
LOCAL_GPUS = "DENSEMBLE_LOCAL_GPUS"
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
_RSS_UNITS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10
_log = logging.getLogger(__name__)


def run_task(plan: Plan, task: Task, threads: int) -> None:
    # Before the stage is imported: torch, numba, Arrow and BLAS each start a thread per core of the node.
    os.environ.update(dict.fromkeys(_THREAD_LIMITS, str(threads)))
    _remove_leftovers(plan, task)
    with ExitStack() as stack:
        gpu = task.cost.gpu and _find_gpu(stack)
        stack.enter_context(_recorded(plan, task, threads, gpu))
        stage = importlib.import_module(task.stage)
        fields = task.settings | task.context
        if "device" in stage.Job.model_fields:
            fields["device"] = "cuda" if gpu else "cpu"
        stage.run(stage.Job.parse(fields, task.key))


def _find_gpu(stack: ExitStack) -> bool:
    if LOCAL_GPUS not in os.environ:
        return True
    if gpus := os.environ[LOCAL_GPUS].split():
        os.environ["CUDA_VISIBLE_DEVICES"] = stack.enter_context(claim_gpu(gpus, Path(".snakemake")))
    return bool(gpus)


def _remove_leftovers(plan: Plan, task: Task) -> None:
    """A writer that was killed outright leaves its unfinished file under a hidden name."""
    side_files = [value for value in task.context.values() if isinstance(value, str)]
    for output in [*map(Path, [*task.outputs, *side_files]), record_path(plan, task.key)]:
        for partial in output.parent.glob(f".partial-????????-{escape(output.name)}"):
            shutil.rmtree(partial) if partial.is_dir() else partial.unlink()


class _Warnings(logging.Handler):
    """Keeps a stage's warnings, which nobody would look for in the log of a job that succeeded."""

    def __init__(self, kept: list[str]) -> None:
        super().__init__(logging.WARNING)
        self._kept = kept

    def emit(self, record: logging.LogRecord) -> None:
        self._kept.append(record.getMessage())


@contextmanager
def _recorded(plan: Plan, task: Task, threads: int, gpu: bool) -> Iterator[None]:
    path = record_path(plan, task.key)
    record = Record(code_digest(task.stage), task.settings, [content_of(file) for file in task.inputs])
    for output in plan.needs(task):
        if origin := Record.load(record_path(plan, plan.maker(output).key)):
            record.origins[output] = origin.work
    if (earlier := Record.load(path)) and earlier.state != "done" and earlier.work == record.work:
        record.attempts = earlier.attempts
    device = os.environ.get("CUDA_VISIBLE_DEVICES", "") if gpu else None
    attempt = Attempt(time.time(), platform.node(), os.environ.get("SLURM_JOB_ID"), threads, device)
    record.attempts.append(attempt)
    _log.info(
        "%s starts on %s (code %s, threads %d, GPU %s)", task.key, attempt.host, record.code, threads, device
    )

    def save() -> None:
        attempt.seconds, attempt.cpu_seconds = time.time() - attempt.started, sum(os.times()[:4])
        attempt.peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / _RSS_UNITS_PER_MB
        record.save(path)

    def beat() -> None:
        while not ended.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):
                save()

    logging.getLogger("densemble").addHandler(_Warnings(record.warnings))
    save()
    ended = threading.Event()
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
        record.state = "done"
    except BaseException as error:
        record.state, record.error = "failed", describe(error)
        record.exit_code = error.exit_code if isinstance(error, DensembleError) else 1
        raise
    finally:
        ended.set()
        heart.join()
        save()
    _log.info("%s is done after %.1f s", task.key, attempt.seconds)


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, DensembleError) else f"{type(error).__name__}: {error}"
