import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from densemble.cli import main


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share costly fixtures go to one worker, which then makes those once."""
    for item in items:
        group = "smoke" if "smoke" in item.fixturenames else f"{item.path.parent.name}-{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def reference_data():
    """Real and independently simulated inputs, whose licences keep them out of this repository."""
    folder = os.environ.get("DENSEMBLE_REFERENCE_DATA")
    if not folder:
        pytest.skip("DENSEMBLE_REFERENCE_DATA does not name the folder of reference data")
    return Path(folder)


@pytest.fixture(scope="session")
def densemble():
    """Run the command in this process and return click's result."""
    return lambda *words: CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
