from pathlib import Path

import pytest

from densemble.polarimetry.model import load_model
from densemble.tracks.batch import concatenate
from densemble.tracks.simulation.settings import Detector, Source
from densemble.tracks.simulation.simulate import simulate


@pytest.fixture(scope="session")
def bundled():
    return load_model(device="cpu")


@pytest.fixture(scope="session")
def pl2_tracks():
    return concatenate(list(simulate(Source(power_law=2), Detector(), 20_000, seed=41)))


@pytest.fixture(scope="session")
def samples():
    return Path(__file__).parents[1] / "formats"
