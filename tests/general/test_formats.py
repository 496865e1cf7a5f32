from pathlib import Path

import numpy as np
import pytest
import torch

from densemble.errors import InputError
from densemble.general.examples import ExampleFile, locate
from densemble.general.member_folder import load_member
from densemble.general.results import (
    DENSITY_FILE,
    LABEL_DENSITIES,
    LAMBDA_SCANS,
    LAMBDAS_FILE,
    read_parameters,
)
from densemble.likelihood.posterior_files import read_posteriors
from densemble.storage.parquet import read_columns

FOLDER = Path(__file__).parents[1] / "formats" / "general-1"


def test_a_stored_member_still_gives_its_predictions_for_stored_examples():
    network, inputs = load_member(FOLDER / "member"), ExampleFile(FOLDER / "examples.parquet").array("inputs")
    posteriors = network.posteriors(network({"inputs": torch.tensor(inputs)})["raw"])
    assert posteriors.mean == pytest.approx([1.476172, 1.481729], abs=1e-5)


def test_stored_fits_still_open():
    columns = read_parameters(FOLDER / "fits", {"scale": 0.7})
    assert columns["value"][1] == pytest.approx(0.705, abs=1e-3)
    assert len(read_columns(FOLDER / "fits" / LAMBDAS_FILE, LAMBDA_SCANS)["bias"]) == 24


def test_stored_densities_and_posteriors_on_uneven_bins_still_open():
    later = FOLDER.with_name("general-2")
    assert read_parameters(later / "fits", {})["shape_fits"].all()
    density = read_columns(later / "fits" / DENSITY_FILE, LABEL_DENSITIES)
    assert density["density"] @ (density["high"] - density["low"]) == pytest.approx(1, abs=0.02)
    assert locate(later, "sample", np.array([4]))["row"].tolist() == [5]
    prior = read_posteriors(FOLDER.with_name("posteriors-2.parquet"))[0].prior
    assert prior.density(np.array([[100.0]])) == pytest.approx(0.01, rel=0.1)


def test_a_misspelt_truth_is_refused():
    with pytest.raises(InputError, match="no parameter 'width', only location, scale"):
        read_parameters(FOLDER / "fits", {"width": 0.7})
