from pathlib import Path

import pytest
import torch

from densemble.errors import InputError
from densemble.general.examples import ExampleFile
from densemble.general.member_folder import load_member
from densemble.general.page import failed_closure
from densemble.general.results import LAMBDA_SCANS, LAMBDAS_FILE, read_parameters
from densemble.storage.parquet import read_columns

FOLDER = Path(__file__).parents[1] / "formats" / "general-1"


def test_a_stored_member_still_gives_its_predictions_for_stored_examples():
    network, inputs = load_member(FOLDER / "member"), ExampleFile(FOLDER / "examples.parquet").array("inputs")
    posteriors = network.posteriors(network({"inputs": torch.tensor(inputs)})["raw"])
    assert posteriors.mean == pytest.approx([1.476172, 1.481729], abs=1e-5)


def test_stored_fits_still_open_and_only_the_integrated_one_must_close():
    columns = read_parameters(FOLDER / "fits", {"scale": 0.7})
    assert columns["value"][1] == pytest.approx(0.705, abs=1e-3)
    assert len(read_columns(FOLDER / "fits" / LAMBDAS_FILE, LAMBDA_SCANS)["bias"]) == 24
    assert not failed_closure(columns | {"closes": columns["method"] == "integrated"})
    assert "closure check for scale," in failed_closure(columns | {"closes": columns["parameter"] != "scale"})


def test_a_misspelt_truth_is_refused():
    with pytest.raises(InputError, match="no parameter 'width', only location, scale"):
        read_parameters(FOLDER / "fits", {"width": 0.7})
