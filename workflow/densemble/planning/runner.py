"""Run one job's stage, on a GPU of its own if it needs one, and record what it ran with."""

import logging
import os
import platform
import resource
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from itertools import cycle
from pathlib import Path

from densemble.caches import file_lock
from densemble.errors import DensembleError
from densemble.planning.calls import Call, plain
from densemble.planning.contents import content_of
from densemble.planning.records import HEARTBEAT_SECONDS, Attempt, Record, record_path
from densemble.storage.atomic import remove_leftovers

# Set by the driver of a local run to the GPUs that its jobs share. A cluster hands out its own.
LOCAL_GPUS = "DENSEMBLE_LOCAL_GPUS"
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
_RSS_UNITS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10
_log = logging.getLogger(__name__)


def run_call(call: Call, threads: int) -> None:
    # Before the stage is imported: torch, numba, Arrow and BLAS each start a thread per core of the node.
    os.environ.update(dict.fromkeys(_THREAD_LIMITS, str(threads)))
    for path in (*map(Path, call.outputs), record_path(call.folder, call.key)):
        remove_leftovers(path)
    with ExitStack() as stack:
        gpu = call.gpu and _find_gpu(stack)
        record = stack.enter_context(_recorded(call, threads, gpu))
        job, read = call.job("cuda" if gpu else "cpu"), list(call.inputs)
        plain([getattr(job, name) for name in call.settings], read)
        record.inputs = {path: content_of(path) for path in dict.fromkeys(read)}
        call.module().run(job)
        record.outputs = {path: content_of(path) for path in call.outputs}


def _find_gpu(stack: ExitStack) -> bool:
    if LOCAL_GPUS not in os.environ:
        return True
    if gpus := os.environ[LOCAL_GPUS].split():
        os.environ["CUDA_VISIBLE_DEVICES"] = stack.enter_context(_claim_gpu(gpus, Path(".snakemake")))
    return bool(gpus)


class _Warnings(logging.Handler):
    """Keeps a stage's warnings, which nobody would look for in the log of a job that succeeded."""

    def __init__(self, kept: list[str]) -> None:
        super().__init__(logging.WARNING)
        self._kept = kept

    def emit(self, record: logging.LogRecord) -> None:
        self._kept.append(record.getMessage())


@contextmanager
def _recorded(call: Call, threads: int, gpu: bool) -> Iterator[Record]:
    path = record_path(call.folder, call.key)
    earlier = Record.load(path) or Record()
    record = Record(asdict(call), call.recipe())
    if earlier.recipe == record.recipe:
        record.attempts = earlier.attempts
    device = os.environ.get("CUDA_VISIBLE_DEVICES", "") if gpu else None
    attempt = Attempt(time.time(), platform.node(), os.environ.get("SLURM_JOB_ID"), threads, device)
    record.attempts.append(attempt)
    _log.info("%s starts on %s (threads %d, GPU %s)", call.key, attempt.host, threads, device)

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
        yield record
        record.state = "done"
    except BaseException as error:
        record.state, record.error = "failed", describe(error)
        record.exit_code = error.exit_code if isinstance(error, DensembleError) else 1
        raise
    finally:
        ended.set()
        heart.join()
        save()
    _log.info("%s is done after %.1f s", call.key, attempt.seconds)


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, DensembleError) else f"{type(error).__name__}: {error}"


def local_gpus() -> list[str]:
    """This machine's GPUs, as CUDA_VISIBLE_DEVICES names them. Asking torch would take seconds."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return [name for name in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if name not in ("", "-1")]
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    listed = subprocess.run(query, capture_output=True, text=True, check=False)
    return listed.stdout.split() if listed.returncode == 0 else []


@contextmanager
def _claim_gpu(gpus: Sequence[str], locks: Path) -> Iterator[str]:
    """Hold a GPU that no other job holds. The system frees the lock, however the job ends."""
    for gpu in cycle(gpus):
        with file_lock(locks / f"gpu-{gpus.index(gpu)}.lock", wait=False) as free:
            if free:
                yield gpu
                return
        time.sleep(0.1)
