import pytest
import torch
from torch import nn

from densemble.ensemble.optimizers import Muon, make_optimizers, take_step
from densemble.ensemble.settings import TrainingSettings


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_muon_takes_the_steps_of_torchs_own(shape):
    torch.manual_seed(0)
    start = torch.randn(2, *shape)
    ours, theirs = ([nn.Parameter(matrix.clone()) for matrix in start] for _ in range(2))
    peer = torch.optim.Muon(theirs, lr=0.1, weight_decay=0.2, adjust_lr_fn="match_rms_adamw")
    optimizers = [Muon(ours, 0.1, 0.2), peer]
    for _ in range(4):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn(shape)
            other.grad = one.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    moved, expected = (torch.stack(each).detach() - 0.98**4 * start for each in (ours, theirs))
    # The peer works in bf16.
    assert (moved - expected).norm() < 0.03 * expected.norm()


@pytest.mark.parametrize("name", ["muon", "adamw", "sgd"])
def test_a_step_moves_every_parameter_against_its_gradient(name):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(2, 16), nn.Linear(16, 32), nn.Linear(32, 2))
    before = [parameter.detach().clone() for parameter in network.parameters()]
    for parameter in network.parameters():
        parameter.grad = torch.randn_like(parameter)
    optimizers = make_optimizers(network, TrainingSettings(optimizer=name, steps=100, weight_decay=0))
    take_step(optimizers, 0.01, 50, 100)
    for old, parameter in zip(before, network.parameters(), strict=True):
        assert torch.cosine_similarity((old - parameter).flatten(), parameter.grad.flatten(), 0) > 0.6
    assert any(isinstance(optimizer, Muon) for optimizer in optimizers) == (name == "muon")


def test_the_rate_rises_to_its_peak_and_falls_linearly_to_zero():
    optimizer = torch.optim.SGD([nn.Parameter(torch.zeros(1))])

    def rate(step):
        take_step([optimizer], 2.0, step, 1000)
        return optimizer.param_groups[0]["lr"]

    assert [rate(step) for step in (0, 30, 515, 999)] == pytest.approx([2 / 31, 2, 1, 2 / 970])
