"""Clocks shared by the benchmarks."""

import multiprocessing
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest import mock

from threadpoolctl import threadpool_limits

# A child's peak memory starts at its parent's, so a small process stands between.
_STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(chr(0), time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


@dataclass(frozen=True)
class Timing:
    wall: float
    cpu: float
    peak_mb: float | None = None
    result: Any = None


def time_call(function: Callable[[], Any], repeats: int = 1) -> Timing:
    """The fastest of `repeats` calls in this process."""
    timings = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        result = function()
        timings.append(Timing(time.perf_counter() - wall, time.process_time() - cpu, result=result))
    return min(timings, key=lambda timing: timing.wall)


def time_alone(function: Callable[[], Any], warm_up: Callable[[], Any] | None = None) -> Timing:
    """One call in a fresh process, with that process's peak memory. The functions must pickle."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_time_with_peak, function, warm_up).result()


def _time_with_peak(function: Callable[[], Any], warm_up: Callable[[], Any] | None) -> Timing:
    if warm_up:
        warm_up()
    timing = time_call(function)
    # Unlike getrusage's, this peak does not start at the parent's.
    kilobytes = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return replace(timing, peak_mb=int(kilobytes) / 1024)


def time_command(*words: object, threads: int | None = None, cwd: Path | None = None) -> Timing:
    """One run of `densemble WORDS` in a process of its own, start-up included; the result is its output."""
    environment = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    command = [sys.executable, "-c", _STOPWATCH, sys.executable, "-m", "densemble", *map(str, words)]
    printed = subprocess.check_output(command, env=environment, cwd=cwd, text=True)
    output, _, figures = printed.rpartition("\0")
    return Timing(*map(float, figures.split()), result=output)


@contextmanager
def one_thread() -> Iterator[None]:
    """For comparisons of CPU time, to which idle BLAS threads would add their spinning. Also a decorator."""
    with mock.patch.dict(os.environ, OMP_NUM_THREADS="1"), threadpool_limits(1):
        yield


def reference_data() -> Path | None:
    folder = os.environ.get("DENSEMBLE_REFERENCE_DATA")
    return Path(folder) if folder else None
