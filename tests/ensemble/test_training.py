import itertools
import json
import os
import signal

import numpy as np
import pytest
import torch
from scipy import special
from torch import nn

from densemble.ensemble.checkpoints import Checkpoint
from densemble.ensemble.devices import choose_device, staged
from densemble.ensemble.heads import VonMises
from densemble.ensemble.settings import TrainingSettings
from densemble.ensemble.sources import ShuffledBlocks
from densemble.ensemble.supervision import Supervision
from densemble.ensemble.training import Learner, train
from densemble.errors import DensembleError

CPU = torch.device("cpu")
CONCENTRATION = 4.0


class Network(nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(2, 16), nn.Dropout(dropout), nn.Linear(16, 16), nn.Linear(16, 2)
        )

    def forward(self, batch):
        return {"raw": self.layers(batch["seen"])}


def examples(count, seed):
    rng = np.random.default_rng(seed)
    seen = rng.uniform(-np.pi, np.pi, count)
    true = rng.vonmises(seen, CONCENTRATION)
    return np.stack([np.cos(seen), np.sin(seen), np.cos(true), np.sin(true)], axis=1).astype(np.float32)


def as_batch(rows, chosen=slice(None)):
    return {"seen": rows[chosen, :2], "label": rows[chosen, 2:]}


def run(settings, supervision=None, stop_at=None, dropout=0.0, validation=None):
    """Train afresh, as a new process would. Returns the network, its record and the steps taken."""
    blocks = [examples(700, seed) for seed in range(11)]
    source = ShuffledBlocks(
        [700] * 11, lambda chosen: np.concatenate([blocks[i] for i in chosen]), as_batch, 5, 3
    )
    validation = staged(as_batch(examples(2000, 99) if validation is None else validation), CPU)
    calls = itertools.count(1)

    def penalty(outputs, batch):
        if next(calls) == stop_at:
            os.kill(os.getpid(), signal.SIGTERM)
        return 0.0

    torch.manual_seed(1)
    network = Network(dropout)
    trained = train(
        Learner(network, VonMises(), penalty), source, lambda: [validation], settings, CPU, supervision
    )
    return network, trained, next(calls) - 1


def test_training_finds_the_true_uncertainty():
    network, _, _ = run(TrainingSettings(steps=300, learning_rate=0.02, batch_size=256, weight_decay=0))
    with torch.no_grad():
        _, sigma, length = VonMises().predict(network(staged(as_batch(examples(100, 7)), CPU))["raw"])
    np.testing.assert_allclose(sigma, CONCENTRATION**-0.5, rtol=0.04)
    np.testing.assert_allclose(length, special.i1(CONCENTRATION) / special.i0(CONCENTRATION), atol=0.01)


@pytest.mark.parametrize("optimizer", ["adamw", "muon", "sgd"])
def test_a_terminated_run_resumes_bit_for_bit(tmp_path, optimizer):
    settings = TrainingSettings(optimizer=optimizer, steps=90, checks=4)
    whole, record, _ = run(settings, dropout=0.1)
    supervision = Supervision("m", Checkpoint(tmp_path / "checkpoint", "stamp"), tmp_path / "progress.json")
    with pytest.raises(DensembleError, match="m was stopped at step 67"):
        run(settings, supervision, stop_at=67, dropout=0.1)
    resumed, resumed_record, steps = run(settings, supervision, dropout=0.1)
    assert steps == 23
    assert resumed_record == record
    assert all(map(torch.equal, whole.state_dict().values(), resumed.state_dict().values()))
    progress = json.loads((tmp_path / "progress.json").read_text())
    assert (progress["step"], progress["seconds_left"]) == (90, 0)


def test_a_foreign_or_damaged_checkpoint_is_not_used(tmp_path):
    settings, path = TrainingSettings(steps=20), tmp_path / "checkpoint"
    run(settings, Supervision(checkpoint=Checkpoint(path, "one")))
    assert run(settings, Supervision(checkpoint=Checkpoint(path, "one")))[2] == 0
    assert run(settings, Supervision(checkpoint=Checkpoint(path, "other")))[2] == 20
    path.write_bytes(path.read_bytes()[:-10])
    assert run(settings, Supervision(checkpoint=Checkpoint(path, "other")))[2] == 20


@pytest.mark.parametrize("rate", [30.0, 1e15])
def test_a_diverging_member_fails_by_name(rate):
    with pytest.raises(DensembleError, match="gaussian-07 diverged"):
        run(TrainingSettings(steps=10, learning_rate=rate, weight_decay=0), Supervision("gaussian-07"))


def test_early_stopping_keeps_the_best_weights():
    # Validation labels are noisier than training labels, so growing confidence soon makes their loss rise.
    noisy = examples(2000, 3)
    noisy[:1000, 2:] = examples(1000, 4)[:, 2:]
    network, trained, steps = run(TrainingSettings(steps=1000, checks=100, patience=3), validation=noisy)
    assert steps == trained.best["step"] + 30 < 500
    batch = staged(as_batch(noisy), CPU)
    loss = VonMises().loss(network(batch)["raw"], batch["label"]).mean().item()
    assert loss == pytest.approx(min(row["validation_loss"] for row in trained.history), abs=1e-6)


def test_an_epoch_shows_every_row_once_on_any_number_of_threads():
    def rows(threads, start):
        load = lambda blocks: np.concatenate([np.arange(20) + 20 * block for block in blocks])  # noqa: E731
        source = ShuffledBlocks([20] * 7, load, lambda rows, chosen: {"row": rows[chosen]}, 0, 2, threads)
        return [
            batch["row"].tolist() for batch in itertools.islice(source.batches(start, 10, CPU), 28 - start)
        ]

    batches = rows(1, 0)
    assert sorted(np.ravel(batches[:14])) == sorted(np.ravel(batches[14:])) == list(range(140))
    assert batches[:14] != batches[14:]
    assert rows(3, 17) == batches[17:]


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_asking_for_a_missing_gpu_says_why():
    with pytest.raises(DensembleError, match=r"no usable GPU: .*CUDA"):
        choose_device("cuda")


def test_a_gpu_that_torch_has_no_kernels_for(monkeypatch, caplog):
    def no_kernel(*arguments, **options):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nmore")

    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch, "ones", no_kernel)
    with pytest.raises(DensembleError, match=r"no kernel image.*pip install .*whl/cu126"):
        choose_device("cuda")
    assert choose_device("auto") == CPU
    assert "whl/cu126" in caplog.text
