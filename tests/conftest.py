import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from densemble.cli import main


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
