"""The bundled model's sensitivity and side outputs, on fresh simulation and on Geant4's tracks.

It reconstructs 17 million tracks with a GPU, and a twentieth of that without.
"""

import numpy as np
import torch

from benchmarks._merit import comb, merit_ratios, reconstructed
from benchmarks._timing import reference_data
from benchmarks._tracks import NOMINAL, PL2, fresh_tracks
from densemble.polarimetry.model import load_model
from densemble.statistics.sums import harmonic_sums
from densemble.storage.parquet import Columns
from densemble.tracks.files import track_chunks
from densemble.tracks.lattice import in_gas
from densemble.tracks.simulation.settings import Source

MILLION = 1_000_000 if torch.cuda.is_available() else 50_000
LINES = {f"{energy} keV": Source(energy=energy) for energy in (2.7, 4.5, 6.4, 8.0)}


def _width(values: np.ndarray) -> float:
    """The relative FWHM of a Gaussian with the same central 68%."""
    low, middle, high = np.percentile(values, [15.87, 50, 84.13])
    return 2.355 * (high - low) / 2 / middle


def _row(name: str, events: Columns) -> dict:
    gas = in_gas(events["true_z"])
    good = events["flag"] == 0
    kept = {key: values[good & gas] for key, values in events.items()}
    miss, moments_miss = (
        np.median(np.hypot(kept[f"x{tail}"] - kept["true_x"], kept[f"y{tail}"] - kept["true_y"]))
        for tail in ("", "_moments")
    )
    weight, agreement = events["weight"][good], np.cos(2 * (events["phi"] - events["true_phi"]))[good]
    row = {"tracks": name, "events": len(good), **merit_ratios(events)}
    row |= {"impact (µm)": 1000 * miss, "moments' (µm)": 1000 * moments_miss}
    row["Σ|m|cos 2δ / Σ|m|²"] = np.average(agreement / weight.clip(1e-9), weights=weight.astype(float) ** 2)
    if "keV" in name:
        row |= {"energy FWHM": _width(kept["energy"]), "charge FWHM": _width(kept["pha"])}
        row |= {"comb": comb(events["phi"][good]), "moments' comb": comb(events["phi_moments"][good])}
        row["median energy"] = np.median(kept["energy"])
    if not gas.all():
        # What perfect recognition of window and GEM conversions would give.
        told = events | {"weight": gas * events["weight"] / events["p_gas"].clip(1e-6)}
        row["told the conversion"] = merit_ratios(told)["to moments"]
        row["others with p_gas < ½"] = np.mean(events["p_gas"][good & ~gas] < 0.5)
    return row | {"gas with p_gas < ½": np.mean(kept["p_gas"] < 0.5)}


def geant4_rows() -> list[dict]:
    model, folder = load_model(), reference_data()
    return [
        _row(
            f"Geant4 {path.name.removesuffix('.fits.gz')}",
            reconstructed((get() for get in track_chunks(path)), model),
        )
        for path in (sorted(folder.glob("geant4/*.fits.gz")) if folder else [])
    ]


def run() -> list[dict]:
    model, rows = load_model(), []
    for name, source in (LINES | {"PL1": Source(power_law=1)}).items():
        rows.append(_row(name, reconstructed(fresh_tracks(name, source, 2 * MILLION), model)))
    events = reconstructed(fresh_tracks("PL2", PL2, 5 * MILLION), model)
    sums = harmonic_sums(events["phi"], events["weight"] * (events["flag"] == 0))
    residual = ", ".join(
        f"{mean:+.5f} ± {error:.5f}" for mean, error in zip(sums.mean, sums.error, strict=True)
    )
    rows.append(_row("PL2", events) | {"residual q, u": residual})
    tracks = fresh_tracks("gas only", PL2, 2 * MILLION, NOMINAL.model_copy(update={"gas_only": True}))
    rows.append(_row("PL2, gas only", reconstructed(tracks, model)))
    return rows + geant4_rows()
