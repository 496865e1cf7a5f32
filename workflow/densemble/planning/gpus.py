"""The GPUs of one workstation, and a way for jobs to have one each."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

from densemble.locks import file_lock


def local_gpus() -> list[str]:
    """Names for CUDA_VISIBLE_DEVICES, found without the seconds that importing torch takes."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return [name for name in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if name not in ("", "-1")]
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    listed = subprocess.run(query, capture_output=True, text=True, check=False)
    return listed.stdout.split() if listed.returncode == 0 else []


@contextmanager
def claim_gpu(gpus: Sequence[str], locks: Path) -> Iterator[str]:
    """Hold a GPU that no other job holds. The system frees the lock, however the job ends."""
    for gpu in cycle(gpus):
        with file_lock(locks / f"gpu-{gpus.index(gpu)}.lock", wait=False) as free:
            if free:
                yield gpu
                return
        time.sleep(0.1)
