"""Time and memory from the configured sizes. The rates are cautious: a third of those on one desktop core."""

from dataclasses import replace

from densemble.planning.slurm import Cost
from densemble.polarimetry.member_settings import HexagonalSettings, MemberSettings, NetworkSettings

_TRACKS_PER_MINUTE = 3e5
_TABLE_ROWS_PER_MINUTE = 2e7
_CORE_FLOP_PER_MINUTE = 3e11
_GPU_FLOP_PER_MINUTE = 2e14
# A GPU waits for its batches, and for each step's launches.
_GPU_TRACKS_PER_MINUTE = 1e6
_GPU_STEPS_PER_MINUTE = 5e3
_CPU_STEPS_PER_MINUTE = 2e3
_TORCH_MB = 3500
_CUDA_MB = 8000


def tracks_cost(events: float) -> Cost:
    """The cost of simulating, importing or analysing so many tracks."""
    return Cost(events / _TRACKS_PER_MINUTE, memory_mb=2000)


def simulation_threads(events: int) -> int:
    """A large shard shares its tracks among threads, which changes none of them."""
    return min(4, 1 + events // 500_000)


def rows_cost(rows: float) -> Cost:
    """The cost of reading so many rows of per-event tables. Count a row once for each pass over it."""
    return Cost(rows / _TABLE_ROWS_PER_MINUTE, memory_mb=2000)


def training_cost(
    member: MemberSettings, events: int, validation_events: int, threads: int, gpu: bool
) -> Cost:
    training = member.training
    steps = training.total_steps(events)
    # A backward pass costs two forward ones.
    passes = 3 * steps * training.batch_size + (training.checks + 1) * validation_events
    minutes = _network_minutes(member.network, passes, threads, gpu)
    minutes += steps / (_GPU_STEPS_PER_MINUTE if gpu else _CPU_STEPS_PER_MINUTE)
    activations = 0 if gpu else training.batch_size * _activation_mb(member.network)
    return Cost(minutes, (_CUDA_MB if gpu else _TORCH_MB) + activations)


def prediction_cost(network: NetworkSettings, tracks: float, gpu: bool) -> Cost:
    rotations = 1 if isinstance(network, HexagonalSettings) else 3
    minutes = _network_minutes(network, tracks * rotations, 1, gpu)
    return Cost(minutes, _CUDA_MB if gpu else _TORCH_MB)


def calibration_cost(network: NetworkSettings, members: int, events: int, gpu: bool) -> Cost:
    """Calibration simulates its tracks and predicts them in the same job."""
    predicting = prediction_cost(network, events * members, gpu)
    return replace(predicting, minutes=predicting.minutes + tracks_cost(events).minutes)


def _network_minutes(network: NetworkSettings, passes: float, threads: int, gpu: bool) -> float:
    flop = passes * _forward_flop(network)
    if gpu:
        return flop / _GPU_FLOP_PER_MINUTE + passes / _GPU_TRACKS_PER_MINUTE
    return (flop / _CORE_FLOP_PER_MINUTE + passes / (3 * _TRACKS_PER_MINUTE)) / threads**0.5


def _forward_flop(network: NetworkSettings) -> float:
    if isinstance(network, HexagonalSettings):
        # About 100 lit pixels, 7 taps, and two convolutions a block.
        return 2 * 100 * 7 * 2 * network.blocks * network.width**2
    # Each stage has a quarter of the pixels and twice the width of the one before.
    return 2 * network.size**2 * 9 * 2 * sum(network.stages) * network.width**2


def _activation_mb(network: NetworkSettings) -> float:
    if isinstance(network, HexagonalSettings):
        return 4e-6 * 100 * 20 * network.blocks * network.width
    return 4e-6 * network.size**2 * 4 * sum(network.stages) * network.width
