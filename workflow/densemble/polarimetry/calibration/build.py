"""Calibrate a model on simulated tracks, in the nominal detector and in varied ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from tqdm import tqdm

from densemble.parallel import ordered_map
from densemble.polarimetry.calibration.detectors import (
    atlas_axes,
    lowest_gains_threshold,
    state_values,
    varied_detectors,
)
from densemble.polarimetry.calibration.domain import Domain
from densemble.polarimetry.calibration.response import EnergyScale, Response
from densemble.polarimetry.calibration.settings import CalibrationSettings
from densemble.polarimetry.calibration.stored import NOMINAL, Calibration, Part
from densemble.polarimetry.detector.build_atlas import build_atlas
from densemble.polarimetry.event_stream import TrackModel, event_columns
from densemble.statistics.seeds import named_seed
from densemble.storage.columns import join, take
from densemble.storage.parquet import Columns
from densemble.tracks.batch import Tracks
from densemble.tracks.lattice import in_gas
from densemble.tracks.simulation.settings import Asymmetry, Detector, Source, Spread
from densemble.tracks.simulation.simulate import simulate

# This many tracks of each detector are held in memory, to find the domain before any are summed.
_PILOT_EVENTS = 150_000
_FEWEST_SHAPE_EVENTS = 20_000
_NOMINAL_STEP, _VARIED_STEP = 0.1, 0.2


@dataclass(frozen=True)
class _Tabulator:
    domain: Domain
    charge_to_energy: np.ndarray

    def __call__(self, detector: str, events: Columns) -> dict[Part, Response]:
        step = _NOMINAL_STEP if detector == NOMINAL else _VARIED_STEP
        parts = {}
        for gas in (True, False):
            chosen = take(events, in_gas(events["true_z"]) == gas)
            usable = (chosen["flag"] == 0) & ~self.domain.strays(chosen)
            energies: dict[EnergyScale, np.ndarray] = {
                "network": chosen["energy"],
                "charge": np.polyval(self.charge_to_energy, chosen["pha"]),
            }
            for scale, energy in energies.items():
                parts[Part(detector, scale, gas)] = Response.tabulate(chosen, energy, usable, step)
        return parts


def calibrate_model(
    model: TrackModel,
    detector: Detector,
    settings: CalibrationSettings,
    seed: int,
    threads: int | None = None,
) -> Calibration:
    """Simulate the training detector with wall conversions, and with no spread, asymmetry or gain trend."""
    plain = {
        "spread": Spread(),
        "asymmetry": Asymmetry(),
        "gas_only": False,
        "chip_gain_spread": 0.0,
        "charging": 0.0,
    }
    nominal, threshold = detector.model_copy(update=plain), model.thresholds.cluster
    detectors = varied_detectors(nominal, threshold, settings)
    counts = {name: settings.events if name == NOMINAL else settings.varied_events for name in detectors}
    # Equal numbers in each octave give a line of any energy about the same precision.
    lowest = min(max(settings.lowest_energy, nominal.faintest_energy), settings.highest_energy - 1)
    source = Source(power_law=1, band=(lowest, settings.highest_energy))

    with tqdm(total=sum(counts.values()), unit=" tracks", unit_scale=True, delay=3, mininterval=5) as bar:

        def run(name: str, stream: str, count: int, then: Callable[[Columns], dict]) -> Iterator[dict]:
            def work(tracks: Tracks) -> tuple[int, dict]:
                return len(tracks), then(event_columns(tracks, model, model.thresholds))

            tracks = simulate(
                source, detectors[name], count, named_seed(seed, "calibration", stream), threads
            )
            for done, result in ordered_map(work, tracks, threads) if count else ():
                bar.update(done)
                yield result

        pilots = {
            name: join(list(run(name, "pilot", min(counts[name], _PILOT_EVENTS), dict))) for name in counts
        }
        tabulate = _tabulator(pilots)
        parts: dict[Part, Response] = {}
        for name, pilot in pilots.items():
            parts |= tabulate(name, pilot)
            for more in run(name, "rest", counts[name] - len(pilot["flag"]), partial(tabulate, name)):
                parts |= {part: parts[part] + response for part, response in more.items()}
    provenance = {
        "model": model.hash,
        "seed": seed,
        "charge_to_energy": tabulate.charge_to_energy.tolist(),
        "settings": settings.model_dump(mode="json"),
        "detector": nominal.model_dump(mode="json"),
        "states": {name: state_values(varied, nominal, threshold) for name, varied in detectors.items()},
    }
    atlas = build_atlas(
        nominal,
        atlas_axes(nominal, settings),
        source.band,
        lowest_gains_threshold(nominal, threshold, settings),
        settings.shape_events or max(settings.events // 2, _FEWEST_SHAPE_EVENTS),
        named_seed(seed, "calibration", "shapes"),
        threads,
    )
    return Calibration(tabulate.domain, parts, provenance, atlas)


def _tabulator(pilots: dict[str, Columns]) -> _Tabulator:
    good = {name: take(events, events["flag"] == 0) for name, events in pilots.items()}
    gas = {name: take(events, in_gas(events["true_z"])) for name, events in good.items()}
    typical = gas[NOMINAL]
    gas = {name: events for name, events in gas.items() if name.startswith(("gain", "pressure"))}
    # Charge against energy, not the reverse: noise in the charge would flatten the slope.
    energy = typical["true_energy"].astype(float)
    slope, offset = np.polyfit(energy, typical["pha"], 1, w=energy**-1)
    return _Tabulator(Domain.of(typical, gas, join(list(good.values()))), np.array([1, -offset]) / slope)
