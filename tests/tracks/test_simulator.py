import numpy as np
import pytest
from scipy import stats

from benchmarks._detector_reference import GEANT4, MISSION, simulate_line, summarise
from densemble.errors import InputError
from densemble.tracks.batch import concatenate
from densemble.tracks.clusters import main_clusters
from densemble.tracks.lattice import GAS_BOTTOM, GAS_TOP, in_gas
from densemble.tracks.moments import analyse_moments
from densemble.tracks.simulation.draws import draw_azimuths, draw_energies
from densemble.tracks.simulation.settings import Detector, Source
from densemble.tracks.simulation.simulate import simulate, simulation_provenance


def run(source, detector, events, seed=0, threads=None):
    return concatenate(list(simulate(source, detector, events, seed, threads)))


def moments_of(tracks):
    return analyse_moments(main_clusters(tracks))


@pytest.mark.parametrize("energy", MISSION)
def test_the_missions_calibration_is_reproduced(energy):
    found, wanted = summarise(simulate_line(energy, 30_000, seed=1)), MISSION[energy]
    assert {name: found[name] for name in wanted} == pytest.approx(wanted, abs=0.02)
    assert found["gem_share"] == pytest.approx(wanted["gem_share"], rel=0.2)
    assert found["window_share"] == pytest.approx(wanted["window_share"], abs=0.008)


@pytest.mark.parametrize("energy", GEANT4)
def test_geant4_is_reproduced_in_the_gas(energy):
    tracks = simulate_line(energy, 30_000, seed=1, gas_only=True)
    found, wanted = summarise(tracks), dict(GEANT4[energy])
    assert in_gas(tracks.events["true_z"]).all()
    assert found["pixels"] == pytest.approx(wanted.pop("pixels"), rel=0.07)
    assert {name: found[name] for name in wanted} == pytest.approx(wanted, abs=0.02)
    assert found["charge"] / energy == pytest.approx(3280, rel=0.01)


def test_unpolarized_light_shows_no_harmonic_but_the_lattices_own():
    # Without drift diffusion and at low energy, the holes and pixels shape a track most.
    moments = moments_of(simulate_line(2.0, 40_000, seed=2, diffusion=0))
    for order in (2, 4):
        assert abs(np.exp(1j * order * moments.phi[moments.flag == 0]).mean()) < 3 / 40_000**0.5


def test_degree_and_angle_come_back_from_the_moments():
    tracks = run(Source(energy=6, degree=0.6, angle_deg=-25), Detector(), 15_000)
    stokes = 2 * np.exp(2j * moments_of(tracks).phi).mean() / summarise(tracks)["mu"]
    assert stokes == pytest.approx(0.6 * np.exp(2j * np.radians(-25)), abs=0.08)


@pytest.mark.parametrize(("degree", "angle"), [(0, 0), (0.4, 30), (1, -100)])
def test_azimuths_follow_the_modulation_curve(degree, angle):
    phi = draw_azimuths(Source(energy=3, degree=degree, angle_deg=angle), 100_000, np.random.default_rng(0))
    turned = (phi - np.radians(angle)) % (2 * np.pi)
    assert stats.kstest((turned + degree / 2 * np.sin(2 * turned)) / (2 * np.pi), "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    ("spectrum", "integral"),
    [
        ({"power_law": 2}, lambda e: (1 / 2 - 1 / e) / (1 / 2 - 1 / 8)),
        ({"power_law": 1}, lambda e: np.log(e / 2) / np.log(4)),
        ({"power_law": 0, "band": (1, 15)}, lambda e: (e - 1) / 14),
        ({"table": [(1, 0), (2, 0), (3, 7), (6, 0), (9, 0)]}, stats.triang(0.25, 2, 4).cdf),
    ],
)
def test_energies_follow_the_spectrum(spectrum, integral):
    assert (
        stats.kstest(draw_energies(Source(**spectrum), 100_000, np.random.default_rng(0)), integral).pvalue
        > 0.01
    )


def test_emission_angles_and_depths_follow_their_laws():
    truth = simulate_line(2.0, 8000, seed=3, gas_only=True).events
    cosine = np.linspace(-1, 1, 2001)
    density = (1 - cosine**2) / (1 - 0.078 * cosine) ** 4
    forward = np.interp(-np.cos(truth["true_theta"]), cosine, np.cumsum(density) / density.sum())
    assert stats.kstest(forward, "uniform").pvalue > 0.01
    # NIST gives 302 cm²/g for carbon and 695 for oxygen at 2 keV.
    per_mm = (0.5214 * 302 + 0.3473 * 695) * 1.2454e-4
    depth = stats.truncexpon(per_mm * (GAS_TOP - GAS_BOTTOM), scale=1 / per_mm)
    assert stats.kstest(GAS_TOP - truth["true_z"], depth.cdf).pvalue > 0.01


def test_wall_conversions_lose_energy_and_show_their_drift():
    tracks = simulate_line(6.4, 6000, seed=4)
    moments, z = moments_of(tracks), tracks.events["true_z"]
    gem, gas, window = z < GAS_BOTTOM, in_gas(z), z > GAS_TOP
    assert np.median(moments.m2t[gem]) < np.median(moments.m2t[gas]) < np.median(moments.m2t[window])
    for wall in (gem, window):
        low, high = np.percentile(moments.pha[wall], [10, 90]) / np.median(moments.pha[gas])
        assert low < 0.55 and 0.65 < high < 1


def test_results_depend_on_the_seed_and_not_on_threads_or_length():
    source, detector = Source(energy=1), Detector()
    long, short = run(source, detector, 9000, threads=2), run(source, detector, 8500, threads=1)
    np.testing.assert_equal(vars(long.take(slice(8500))), vars(short))
    time, [[start, stop]] = (
        long.events["time"],
        simulation_provenance(source, detector, 9000, 0)["good_times"],
    )
    assert (np.diff([start, *time, stop]) > 0).all()
    for other in (run(source, detector, 50, seed=1), run(Source(energy=1, degree=1), detector, 50)):
        assert not np.isin(other.events["time"], time).any()
        assert not np.isin(other.events["true_x"], long.events["true_x"]).any()


def test_the_settings_act_as_physics_says():
    def measure(**detector):
        return summarise(simulate_line(7.0, 2500, seed=5, gas_only=True, **detector))

    usual = measure()
    assert measure(gain=380)["charge"] / usual["charge"] == pytest.approx(2, rel=0.03)
    assert 0.5 < measure(pressure=1290)["length_um"] / usual["length_um"] < 0.5**0.5
    assert measure(diffusion=136)["width_um"] > 1.3 * usual["width_um"]
    noise = [simulate_line(2.0, 300, 5, noise=noise, threshold=30).pixels.mean() for noise in (0, 15)]
    assert noise[1] - noise[0] == pytest.approx(600 * stats.norm.sf(30.5 / 15), rel=0.25)


def test_a_spread_of_gains_is_recorded():
    tracks = simulate_line(4.0, 2000, seed=6, gas_only=True, spread={"gain": 0.3, "pressure": 0.1})
    gain = tracks.events["true_gain"]
    assert stats.kstest(gain, stats.uniform(0.7, 0.6).cdf).pvalue > 0.01
    for part in (gain < 0.85, gain > 1.15):
        assert np.median((moments_of(tracks).pha / gain)[part]) == pytest.approx(4 * 3280, rel=0.02)


def test_a_planted_asymmetry_fakes_a_modulation_that_follows_position():
    tracks = simulate_line(2.5, 6000, seed=7, asymmetry={"x_gradient": 0.03, "angle_deg": 45})
    stokes, x = 2 * np.exp(2j * moments_of(tracks).phi), tracks.events["true_x"]
    assert stokes[x > 2].imag.mean() > 0.3 > -0.3 > stokes[x < -2].imag.mean()
    assert abs(stokes.real.mean()) < 0.06


def test_pixels_stay_in_their_windows_at_the_edges_of_every_range():
    detector = Detector(pressure=200, diffusion=300, transfer_diffusion=300, gain=2000, threshold=0)
    tracks = run(Source(power_law=0, band=(1, 15), half_width=7.4), detector, 150)
    for values, name, size in ((tracks.column, "column", 300), (tracks.row, "row", 352)):
        low, high = (np.repeat(tracks.events[f"{side}_{name}"], tracks.pixels) for side in ("min", "max"))
        assert (low.min(), high.max()) == (0, size - 1)
        assert ((low <= values) & (values <= high)).all()


def test_a_detector_that_cannot_trigger_is_refused():
    with pytest.raises(InputError, match="trigger_threshold"):
        simulate_line(1.0, 5, seed=0, gain=10, trigger_threshold=5000)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({}, "exactly one"),
        ({"energy": 3, "power_law": 2}, "exactly one"),
        ({"energy": 30}, "energy"),
        ({"energy": 3, "degree": 50}, "degree"),
        ({"power_law": 2, "band": [8, 2]}, "band"),
        ({"table": [[2, 1], [2, 3]]}, "rising"),
        ({"table": [[2, 0], [3, 0]]}, "zero everywhere"),
    ],
)
def test_impossible_sources_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        Source.parse(values, "config.yaml")
