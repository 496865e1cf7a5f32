from dataclasses import replace

import numpy as np
import pytest
import torch

from densemble.ensemble.devices import staged
from densemble.errors import InputError
from densemble.polarimetry.member_settings import HexagonalSettings, MemberSettings, SquareSettings
from densemble.polarimetry.member_training import LabelledTracks, labelled_batch, train_member
from densemble.polarimetry.model import HEADS, build_network, load_model
from densemble.polarimetry.networks import hexagonal_layers
from densemble.polarimetry.networks.flattening import flattened, measure_comb
from densemble.polarimetry.networks.hexagonal_inputs import hexagonal_inputs
from densemble.polarimetry.networks.views import canonical_views
from densemble.polarimetry.prediction import Predictor, predict_tracks
from densemble.polarimetry.thresholds import Thresholds
from densemble.tracks.clusters import main_clusters
from densemble.tracks.files import write_tracks
from densemble.tracks.moments import analyse_moments

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def clusters(pl2_tracks):
    found = main_clusters(pl2_tracks.take(slice(2000)))
    return found.take(found.pixels > 0)


@pytest.mark.parametrize("width", [8, 16])  # torch's gather without a scatter, and the compiled loops
def test_answers_and_gradients_are_plain_autograds(clusters, monkeypatch, width):
    torch.manual_seed(0)
    network = build_network(HexagonalSettings(width=width, blocks=2), "von-mises")
    batch = labelled_batch(network, clusters.take(slice(20)), gpu=False)

    def gradients():
        outputs = network(batch)
        loss = HEADS["von-mises"].loss(outputs["raw"], batch["label"]).mean() + network.side_loss(
            outputs, batch
        )
        return outputs["raw"], *torch.autograd.grad(loss, list(network.parameters()))

    def plain(features, weight, taps):
        return (features.flatten(0, 1)[taps].view(-1, weight.shape[1]) @ weight.T).view_as(features)

    ours = gradients()
    monkeypatch.setattr(hexagonal_layers, "_loops_serve", lambda weight: False)
    monkeypatch.setattr(hexagonal_layers._Convolution, "apply", plain)
    torch.testing.assert_close(ours, gradients(), rtol=1e-3, atol=2e-6)


def test_only_the_first_layer_sees_faint_pixels(clusters):
    few = clusters.take(slice(1))
    inputs = hexagonal_inputs(few, canonical_views(few, False, True), 0.35, gpu=False, spare_views=False)
    layout, charge = hexagonal_layers.Layout(inputs), 500 * inputs["pixels"].flatten(0, 1)[:, 3]
    limit = int(0.35 * few.charge.mean())
    assert layout.count.item() == np.sum(few.charge > limit) < len(few.charge)
    faint, later = (charge[taps.long()].round() for taps in (layout.input_taps, layout.taps))
    assert ((faint > 0) & (faint <= limit)).any() and not ((later > 0) & (later <= limit)).any()


def test_a_view_lays_the_tracks_axis_on_the_diagonal(clusters):
    views = canonical_views(clusters, False, True)
    axis = np.exp(2j * analyse_moments(clusters, 0).phi_first)
    np.testing.assert_allclose(views.turn(axis, order=2), -1j, atol=1e-6)
    np.testing.assert_allclose(views.turn_back(views.turn(axis)), axis)


def test_flattening_takes_out_a_comb_and_keeps_the_symmetry():
    rng = np.random.default_rng(0)
    flat = rng.uniform(-np.pi, np.pi, 200_000)
    weight, charge = rng.uniform(0.05, 0.9, len(flat)), rng.uniform(4e3, 2e4, len(flat))
    combed = weight * np.exp(2j * (flat + 0.02 * (1 - weight) * np.sin(12 * flat)))
    comb = measure_comb([(combed, charge)])
    after = flattened(combed, charge, comb)
    assert abs(np.cos(6 * np.angle(combed)).mean()) > 0.05 > 0.002 > abs(np.cos(6 * np.angle(after)).mean())
    # Counting errors of 1.4/√10,000 in each node's amplitudes leave 0.004.
    assert (
        np.std(np.angle(after / np.exp(2j * flat))) < 0.005 < np.std(np.angle(combed / np.exp(2j * flat))) / 3
    )
    sixth = np.exp(2j * np.pi / 3)
    np.testing.assert_allclose(flattened(sixth * combed.conj(), charge, comb), sixth * after.conj())


def test_a_member_starts_from_a_stored_model_and_can_imitate_it(tmp_path, bundled, pl2_tracks, clusters):
    # Random labels would undo what it knows, unless it imitates.
    scrambled = replace(
        pl2_tracks, events=pl2_tracks.events | {"true_phi": pl2_tracks.events["true_phi"][::-1]}
    )
    write_tracks(tmp_path / "tracks.parquet", [scrambled.take(slice(2000, 5000))], {})
    data = [LabelledTracks.of([tmp_path / "tracks.parquet"], Thresholds())] * 2
    training = {"steps": 30, "batch_size": 64, "learning_rate": 1e-3, "checks": 1}
    network, weights = bundled.description.members[0].settings.network, []
    for imitate in (True, False):
        settings = MemberSettings(network=network, training=training, imitate=imitate)
        trained, _ = train_member(settings, *data, 3, CPU, start_from=bundled.folder)
        weights.append(
            predict_tracks([Predictor(trained, HEADS["von-mises"], CPU)], clusters)["weight"].mean()
        )
    assert weights[0] == pytest.approx(bundled.predict(clusters)["weight"].mean(), rel=0.05)
    assert weights[1] < 0.7 * weights[0]
    with pytest.raises(InputError, match="do not fit this member"):
        train_member(MemberSettings(training=training), *data, 3, CPU, start_from=bundled.folder)


def test_taps_are_the_pixels_one_pitch_away(clusters):
    few = clusters.take(slice(1))
    inputs = hexagonal_inputs(few, canonical_views(few, False, True), 0.0, gpu=False, spare_views=False)
    count = few.pixels[0]
    places = 4 * inputs["pixels"].flatten(0, 1)[:count, 1:3]
    expected = torch.cdist(places, places) < 1.1
    found = torch.zeros(count, count + 9, dtype=torch.bool)
    found.scatter_(1, inputs["taps"].view(-1, 7)[:count].long().clamp(max=count), True)
    assert torch.equal(found[:, :count], expected)


def test_an_answer_does_not_depend_on_the_rest_of_the_batch(bundled, clusters):
    together, alone = bundled.predict(clusters), bundled.predict(clusters.take(slice(700, 701)))
    for name, values in alone.items():
        np.testing.assert_allclose(values[0], together[name][700], rtol=1e-4, atol=1e-5)


def test_the_papers_network_has_19_layers_and_sees_each_pixel_in_both_images(clusters):
    network = build_network(SquareSettings(), "gaussian")
    layers = [
        m
        for m in network.modules()
        if isinstance(m, torch.nn.Linear) or getattr(m, "kernel_size", 0) == (3, 3)
    ]
    assert len(layers) == 19
    few = clusters.take(slice(30))
    images = staged(network.inputs(few, training=False, gpu=False).tensors, CPU)["images"]
    assert images.shape == (90, 50, 50, 2)
    assert (images.count_nonzero((1, 2)).numpy() == few.pixels.repeat(3)[:, None]).all()
    assert not torch.equal(images[..., 0], images[..., 1])


@pytest.mark.parametrize(
    ("network", "loss"),
    [
        (HexagonalSettings(width=16, blocks=1, context=32), "classifier"),
        (SquareSettings(size=16, width=8, stages=(1, 1)), "von-mises"),
    ],
)
def test_a_brief_training_learns_the_angle(tmp_path, pl2_tracks, clusters, network, loss):
    write_tracks(tmp_path / "training.parquet", [pl2_tracks.take(slice(2500, None))], {})
    write_tracks(tmp_path / "validation.parquet", [pl2_tracks.take(slice(2000, 2500))], {})
    data = [
        LabelledTracks.of([tmp_path / f"{name}.parquet"], Thresholds()) for name in ("training", "validation")
    ]
    training = {"steps": 200, "batch_size": 64, "learning_rate": 0.01, "checks": 1}
    trained, _ = train_member(MemberSettings(network=network, loss=loss, training=training), *data, 3, CPU)
    answer = predict_tracks([Predictor(trained, HEADS[loss], CPU)], clusters)
    assert np.mean(np.cos(2 * (answer["phi"] - clusters.events["true_phi"]))) > 0.2  # chance: 0 ± 0.016


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_agrees_with_the_cpu(bundled, clusters):
    cpu, gpu = bundled.predict(clusters), load_model(device="cuda").predict(clusters)
    shift = cpu["weight"] * np.exp(2j * cpu["phi"]) - gpu["weight"] * np.exp(2j * gpu["phi"])
    assert np.median(np.abs(shift)) < 2**-7
