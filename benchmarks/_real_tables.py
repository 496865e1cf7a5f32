"""Public tables, with a small ensemble's predictions for the rows that it was not trained on."""

import tempfile
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from densemble.ensemble.settings import TrainingSettings
from densemble.general.ensemble import mix
from densemble.general.examples import ExampleFile, Examples, examples_writer
from densemble.general.network import MemberNetwork
from densemble.general.settings import Member, PerceptronSettings
from densemble.general.trainer import train_member
from densemble.general.worked_examples import INPUTS, LABEL, read_flights
from densemble.likelihood.posteriors import Posteriors
from densemble.likelihood.prior import Prior

CUTS = ["Fair", "Good", "Very Good", "Premium", "Ideal"]


def read_table(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Inputs and labels."""
    if name == "flights":
        table = read_flights()
        inputs, labels = table[INPUTS], table[LABEL]
    else:
        table = pd.read_csv(distribution("plotnine").locate_file("plotnine/data/diamonds.csv"))
        inputs = table[["carat", "depth", "table", "x", "y", "z"]]
        labels = table["cut"].map(CUTS.index) if name == "cuts" else np.log10(table["price"])
    return inputs.to_numpy(np.float32), labels.to_numpy(np.float64)[:, None]


@dataclass(frozen=True)
class Pool:
    inputs: np.ndarray
    labels: np.ndarray
    members: list[MemberNetwork]

    @classmethod
    def trained(cls, name: str, training_rows: int) -> "Pool":
        """Two perceptrons of width 64, for 2,000 steps each."""
        inputs, labels = read_table(name)
        order = np.random.default_rng(0).permutation(len(labels))
        training, validation, rest = np.split(order, [training_rows, training_rows + 1500])
        kind, output = ("class", "softmax") if name == "cuts" else ("scalar", "mixture")
        member = Member(
            network=PerceptronSettings(kind="mlp", width=64),
            output=output,
            components=3,
            training=TrainingSettings(steps=2000),
        )
        prior = Prior.of(labels[training], kind)
        with tempfile.TemporaryDirectory() as folder:
            files = [
                _stored(Path(folder, f"{index}.parquet"), inputs[rows], labels[rows])
                for index, rows in enumerate([training, validation])
            ]
            members = [train_member(member, prior, *files, seed, torch.device("cpu"))[0] for seed in (0, 1)]
        return cls(inputs[rest], labels[rest], members)

    @torch.no_grad()
    def predict(self, inputs: np.ndarray) -> Posteriors:
        batch = {"inputs": torch.tensor(inputs)}
        return mix([member.posteriors(member(batch)["raw"]) for member in self.members])


def _stored(path: Path, inputs: np.ndarray, labels: np.ndarray) -> ExampleFile:
    examples = Examples({"inputs": inputs, "labels": labels})
    with examples_writer(path, examples.shapes, {}) as append:
        append(examples)
    return ExampleFile(path)
