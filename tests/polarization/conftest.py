import json

import numpy as np
import pytest

from densemble.statistics.seeds import named_seed
from tests.polarization.toy import Toy


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    return Toy.calibrate(tmp_path_factory.mktemp("toy model"))


@pytest.fixture
def rng(request):
    return np.random.default_rng(named_seed(0, request.node.name))


@pytest.fixture(scope="session")
def measured(densemble):
    """The JSON of `densemble polarization`."""

    def run(*words):
        result = densemble("polarization", *words, "--json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return run


@pytest.fixture(scope="session")
def refused(densemble):
    """The message with which `densemble polarization` exits 2."""

    def run(*words):
        result = densemble("polarization", *words)
        assert (result.exit_code, result.stdout) == (2, "")
        return result.stderr

    return run


@pytest.fixture(scope="session")
def level1(densemble, tmp_path_factory):
    """Simulated tracks, 80% polarized at −20°."""
    path = tmp_path_factory.mktemp("level1") / "Ann's source.fits"
    source = ("--power-law", 1, "--degree", 0.8, "--angle", -20)
    assert densemble("simulate", "--events", 6000, *source, "--seed", 11, "-o", path).exit_code == 0
    return path
