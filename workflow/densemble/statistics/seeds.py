"""Random streams named after what they are for, so results do not depend on job count or order."""

import hashlib

import numpy as np


def named_seed(seed: int, *names: str | int) -> int:
    """A 63-bit seed from the configured seed and the name of a shard, member or replicate."""
    key = "\0".join(str(part) for part in (seed, *names))
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:8], "big") >> 1


def named_rng(seed: int, *names: str | int) -> np.random.Generator:
    return np.random.default_rng(named_seed(seed, *names))
