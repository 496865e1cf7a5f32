"""Where networks run, and what keeps a GPU busy: pinned batches, bf16 and captured graphs."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Literal

import numpy as np
import torch

from densemble.errors import DensembleError

log = logging.getLogger(__name__)
Batch = dict[str, torch.Tensor]
DeviceName = Literal["auto", "cpu", "cuda"]


def choose_device(name: DeviceName = "auto") -> torch.device:
    """`auto` takes a GPU if there is one that works; `cuda` insists on one."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not (fault := _gpu_fault()):
        return torch.device("cuda")
    if name == "cuda":
        raise DensembleError(f"no usable GPU: {fault}. Or run without GPUs")
    log.warning("no usable GPU, so the CPU does the work: %s", fault)
    return torch.device("cpu")


def _gpu_fault() -> str | None:
    """The cause, and the build of torch that would work."""
    version = torch.__version__.partition("+")[0]
    install = f"pip install --force-reinstall torch=={version} --index-url https://download.pytorch.org/whl"
    older = f"For a V100 or a CUDA 12 driver, install the cu126 wheel: {install}/cu126"
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} is a build without CUDA. {older}; for newer ones, the cu130 wheel"
    if torch.cuda.is_available():
        try:
            torch.ones(1, device="cuda").add(1).item()
            return None
        except RuntimeError as error:
            cause = str(error).splitlines()[0]
        if "out of memory" in cause or "busy" in cause:
            return cause
    else:
        cause = f"torch sees none (CUDA_VISIBLE_DEVICES={os.environ.get('CUDA_VISIBLE_DEVICES', 'unset')})"
    newer = f"For a Blackwell or newer card, install the cu130 wheel: {install}/cu130"
    mend = newer if str(torch.version.cuda).startswith("12") else older
    return f"{cause}. This torch is built for CUDA {torch.version.cuda}. {mend}"


def mixed_precision(device: torch.device) -> torch.autocast:
    enabled = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled, cache_enabled=False)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def staged(arrays: Mapping[str, np.ndarray | torch.Tensor], device: torch.device) -> Batch:
    """Host tensors from which `device` can copy without waiting. Meant for a loader's thread."""
    batch = {
        name: values if isinstance(values, torch.Tensor) else torch.from_numpy(np.ascontiguousarray(values))
        for name, values in arrays.items()
    }
    return {name: values.pin_memory() for name, values in batch.items()} if device.type == "cuda" else batch


def on_device(batch: Batch, device: torch.device) -> Batch:
    return {name: values.to(device, non_blocking=True) for name, values in batch.items()}


class Replayed:
    """Run `function` on a GPU as one captured graph for each shape of batch, sparing Python's launches.

    It is called a few extra times before a capture. Its result holds only until the next call.
    """

    def __init__(self, function: Callable[[Batch], torch.Tensor], device: torch.device) -> None:
        self._function, self._device = function, device
        self._graphs: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, Batch, torch.Tensor]] = {}
        self._memory = torch.cuda.graph_pool_handle()

    def __call__(self, batch: Batch) -> torch.Tensor:
        shapes = tuple(values.shape for values in batch.values())
        if shapes not in self._graphs:
            self._graphs[shapes] = self._capture(batch)
        graph, inputs, result = self._graphs[shapes]
        for name, values in batch.items():
            inputs[name].copy_(values, non_blocking=True)
        graph.replay()
        return result

    def _capture(self, batch: Batch) -> tuple[torch.cuda.CUDAGraph, Batch, torch.Tensor]:
        inputs = {name: values.to(self._device, copy=True) for name, values in batch.items()}
        warm_up = torch.cuda.Stream()
        warm_up.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(warm_up):
            for _ in range(2):
                self._function(inputs)
        torch.cuda.current_stream().wait_stream(warm_up)
        graph = torch.cuda.CUDAGraph()
        # Loader threads go on pinning memory meanwhile, which a global capture would forbid.
        with torch.cuda.graph(graph, pool=self._memory, capture_error_mode="thread_local"):
            result = self._function(inputs)
        return graph, inputs, result


def device_function(
    function: Callable[[Batch], torch.Tensor], device: torch.device, capture: bool
) -> Callable[[Batch], torch.Tensor]:
    """Make `function` take host batches. `capture` suits one without branches, and batches of few shapes."""
    if capture and device.type == "cuda":
        return Replayed(function, device)
    return lambda batch: function(on_device(batch, device))
