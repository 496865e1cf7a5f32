"""A detector in closed form, whose events cost nothing, and files of them as `reconstruct` would write.

Its weights follow the measured energy and its modulation the true one, and lossy conversions have none. So a
calibration that ignores the source's spectrum is wrong, as it is for a real network.
"""

import shutil
from dataclasses import dataclass

import numpy as np
from astropy.io import fits

from benchmarks._flight import POINTING as POINTING
from benchmarks._flight import write_level2 as write_level2
from densemble.polarimetry.calibration.domain import Domain
from densemble.polarimetry.calibration.response import Response
from densemble.polarimetry.calibration.stored import NOMINAL, Calibration, Part, write_calibration
from densemble.polarimetry.events import EVENTS
from densemble.polarimetry.model_folder import BUNDLED, DESCRIPTION_FILE, WEIGHTS_FILE, open_model_folder
from densemble.storage.columns import take
from densemble.storage.parquet import write_columns
from densemble.tracks.lattice import in_gas

START = 2e8
CHARGE = 3000
CLOCK = {"TIMEREF": "LOCAL", "TIMESYS": "TT", "MJDREFI": 57754, "MJDREFF": 0.00080074074074}


def power_law(rng, count, index, low=2.0, high=8.0):
    grid = np.linspace(low, high, 2000)
    below = np.cumsum(grid**-index)
    return np.interp(rng.uniform(below[0], below[-1], count), below, grid)


def draw_angles(rng, stokes):
    """From 1 + q cos 2φ + u sin 2φ, as a mixture of a flat density and 1 + cos 2φ."""
    # The angle of a point in a disc, seen from the rim, has the density cos².
    offset = np.angle(1 + np.sqrt(rng.random(len(stokes))) * np.exp(2j * np.pi * rng.random(len(stokes))))
    flat = rng.uniform(-np.pi / 2, np.pi / 2, len(stokes))
    return np.where(rng.random(len(stokes)) < np.abs(stokes), np.angle(stokes) / 2 + offset, flat)


def events(rng, energy, degree=0.0, angle_deg=0.0, gain=1.0, gas_only=False, spurious=None):
    """`degree` and `angle_deg` may differ by event; `spurious(x, y, energy)` is the false q + iu."""
    count = len(energy)
    true_phi = draw_angles(rng, np.broadcast_to(degree * np.exp(2j * np.radians(angle_deg)), count))
    lossy = rng.random(count) < (0 if gas_only else 0.02 * energy)
    deposit = energy * np.where(lossy, rng.uniform(0.2, 0.9, count), 1)
    measured = gain * (deposit + 0.17 * np.sqrt(deposit) * rng.normal(size=count)).clip(0.2)
    quality, (x, y) = rng.uniform(0.4, 1, count), rng.uniform(-5, 5, (2, count))
    modulation = np.where(lossy, 0, quality * (1 - np.exp(-energy / 3)))
    chance = rng.uniform(-np.pi / 2, np.pi / 2, count)
    if spurious:
        chance = draw_angles(rng, spurious(x, y, energy) / (1 - modulation))
    phi = np.where(rng.random(count) < modulation, true_phi, chance)

    def scatter():
        return np.exp(0.15 * rng.normal(size=count))

    return {
        "flag": np.zeros(count, np.uint8),
        "time": START + (np.arange(count) + rng.uniform(0.1, 0.9, count)) * 1000 / max(count, 1),
        "trg_id": np.arange(count),
        "pixels": np.round(25 * deposit * scatter()) + 6,
        "pha": np.round(CHARGE * measured),
        "m2l": (0.04 * deposit * scatter()) ** 2,
        "m2t": (0.07 * scatter()) ** 2,
        "phi_moments": phi + 0.2 * rng.normal(size=count),
        "weight_moments": quality,
        "phi": phi,
        "weight": quality * np.minimum(measured / 8, 1),
        "energy": measured,
        "x": x,
        "y": y,
        "p_gas": np.where(lossy & (rng.random(count) < 0.5), 0.1, 0.9),
        "true_energy": energy,
        "true_phi": true_phi,
        "true_z": np.where(lossy, 0.8, 5.0),
    }


@dataclass
class Toy:
    """A model folder that is calibrated for the toy."""

    folder: object
    hash: str
    calibration: Calibration

    @classmethod
    def calibrate(cls, folder):
        for name in (DESCRIPTION_FILE, WEIGHTS_FILE):
            shutil.copyfile(BUNDLED / name, folder / name)
        rng, parts, samples = np.random.default_rng(0), {}, {}
        for name, gain in {NOMINAL: 1, "gain+": 1.15, "gain-": 0.85}.items():
            count, step = (1_500_000, 0.1) if name == NOMINAL else (300_000, 0.2)
            drawn = events(rng, power_law(rng, count, 1, 1, 12), gain=gain)
            samples[name] = take(drawn, slice(60_000))
            for gas in (True, False):
                part = take(drawn, in_gas(drawn["true_z"]) == gas)
                response = Response.tabulate(part, part["energy"], part["flag"] == 0, step)
                parts |= {Part(name, scale, gas): response for scale in ("network", "charge")}
        gas = {name: take(drawn, in_gas(drawn["true_z"])) for name, drawn in samples.items()}
        domain = Domain.of(gas.pop(NOMINAL), gas, samples[NOMINAL])
        model = open_model_folder(folder).hash
        provenance = {"model": model, "charge_to_energy": [1 / CHARGE, 0], "settings": {"gain_change": 0.15}}
        write_calibration(folder, calibration := Calibration(domain, parts, provenance))
        return cls(folder, model, calibration)

    def write(self, path, columns, **stamp):
        usual = {"simulated": True, "detector_unit": "DU1", "keywords": CLOCK, "equalized": True}
        method = {"model": self.hash, "thresholds": {"cluster": 20, "moments": 36}}
        write_columns(path, columns, EVENTS, usual | method | stamp)
        return path


def write_modulation(path, factor, unit="DU1", weights="ALPHA075", **keywords):
    """`factor` is a function of energy. With an area in its place, this writes an ARF or an MRF."""
    low = np.arange(25, 300) * 0.04
    values = {"ENERG_LO": low, "ENERG_HI": low + 0.04, "SPECRESP": factor(low + 0.02)}
    table = fits.BinTableHDU.from_columns(
        [fits.Column(n, "E", array=v) for n, v in values.items()], name="SPECRESP"
    )
    table.header.update({"DETNAM": unit} | ({"CBD10001": f"WEIGHT({weights})"} if weights else {}))
    table.header.update(TELESCOP="IXPE", **keywords)
    path.parent.mkdir(parents=True, exist_ok=True)
    table.writeto(path)
    return path


def distance(result, degree, angle_deg):
    """How many standard deviations (q, u) lies from the truth; over 3.5 has a chance of 0.2%."""
    truth = degree * np.exp(2j * np.radians(angle_deg))
    offset = np.array([result["q"] - truth.real, result["u"] - truth.imag])
    return float(np.sqrt(offset @ np.linalg.solve(result["covariance"], offset)))
