import shutil

import pytest

from tests.pipeline.checkouts import SMOKE, Checkout, finish, jobs_in


@pytest.fixture(scope="session")
def smoke(tmp_path_factory):
    """A checkout in which the smoke preset has run, on two cores. Tests must not change it."""
    checkout = Checkout.of_repository(tmp_path_factory.mktemp("pipeline") / "Ann's checkout")
    finish(checkout.start("--cores", 2))
    return checkout


@pytest.fixture(scope="session")
def with_own_files(smoke, densemble, tmp_path_factory):
    """`smoke`, run again with one more spectrum, from Level-1 files; and the jobs that this took."""
    checkout = smoke.copy(tmp_path_factory.mktemp("pipeline") / "checkout")
    files = {pool: [f"my {{{pool}}}.fits"] for pool in ("tuning", "polarized", "unpolarized")}
    for seed, (pool, [name]) in enumerate(files.items()):
        source = ("--energy", 6.4, "--degree", int(pool == "polarized"), "--angle", -50)
        made = densemble("simulate", "--events", 1000, *source, "--seed", seed, "-o", checkout.root / name)
        assert made.exit_code == 0
    own = {"name": "my line", "files": files, "angle_deg": -50}
    checkout.configure(spectra=[{"name": "PL2", "source": {"power_law": 2}}, own])
    return checkout, jobs_in(checkout.run("--cores", 2))


@pytest.fixture
def finished(smoke, tmp_path):
    """A copy of `smoke` to change at will."""
    return smoke.copy(tmp_path / "copy")


@pytest.fixture
def untrained(finished):
    """With the tracks, but no members."""
    for folder in ("members", "trained", "jobs/train"):
        shutil.rmtree(finished.root / SMOKE / folder)
    return finished
