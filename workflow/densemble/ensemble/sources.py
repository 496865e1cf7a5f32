"""Training batches, as an endless stream that can be entered at any step."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np
import torch

from densemble.ensemble.devices import Batch, staged
from densemble.errors import InputError
from densemble.parallel import ordered_map
from densemble.statistics.seeds import named_rng

Rows = TypeVar("Rows", bound=Sized)


class BatchSource(Protocol):
    @property
    def examples(self) -> int:
        """The length of an epoch."""

    def batches(self, start: int, size: int, device: torch.device) -> Iterator[Batch]:
        """Batches `start`, `start + 1`, ... without end. Each depends on its number alone."""


@dataclass(frozen=True)
class ShuffledBlocks(Generic[Rows]):
    """Data larger than memory: each epoch deals the blocks into groups, and shuffles within each group."""

    block_sizes: Sequence[int]
    load: Callable[[Sequence[int]], Rows]
    """Read these blocks into memory. It may leave out unusable rows; others then fill their places."""
    make_batch: Callable[[Rows, np.ndarray], Mapping[str, np.ndarray | torch.Tensor]]
    seed: int
    blocks_mixed: int = 8
    threads: int = 1

    @property
    def examples(self) -> int:
        return sum(self.block_sizes)

    def batches(self, start: int, size: int, device: torch.device) -> Iterator[Batch]:
        def draw(group: tuple[str, list[int], int, int]) -> list[tuple[Rows, np.ndarray]]:
            name, blocks, count, skipped = group
            rows = self.load(blocks)
            if not len(rows):
                raise InputError("the training data hold no usable example; check the files and thresholds")
            order = np.resize(named_rng(self.seed, name).permutation(len(rows)), (count, size))
            return [(rows, chosen) for chosen in order[skipped:]]

        drawn = itertools.chain.from_iterable(ordered_map(draw, self._groups(start, size), self.threads))
        return ordered_map(lambda job: staged(self.make_batch(*job), device), drawn, self.threads)

    def _groups(self, start: int, size: int) -> Iterator[tuple[str, list[int], int, int]]:
        for epoch in itertools.count():
            order = named_rng(self.seed, "epoch", epoch).permutation(len(self.block_sizes))
            for index, blocks in enumerate(np.array_split(order, -(-len(order) // self.blocks_mixed))):
                count = max(1, round(sum(self.block_sizes[block] for block in blocks) / size))
                if start < count:
                    yield f"{epoch}/{index}", blocks.tolist(), count, start
                start = max(0, start - count)
