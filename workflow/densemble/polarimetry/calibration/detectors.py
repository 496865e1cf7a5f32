"""The detectors that a calibration simulates: the nominal one, and others that each differ in one way."""

import math

from densemble.polarimetry.calibration.settings import CalibrationSettings
from densemble.polarimetry.calibration.stored import NOMINAL
from densemble.polarimetry.detector.atlas import Axis, with_settings
from densemble.tracks.simulation.settings import COUNTS_PER_KEV, Detector

_DIFFUSION_CHANGE = 0.08
_RAW_PIXELS = 0.2
_ATLAS_GAIN = 1.12


def varied_detectors(nominal: Detector, threshold: int, settings: CalibrationSettings) -> dict[str, Detector]:
    """By name, such as `gain+`. `threshold` is that of the model's clusters."""
    factor = settings.gain_range
    # A trigger that is high already cannot rise, or the softest photons would never pass it.
    highest_trigger = max(nominal.trigger_threshold, 0.15 * COUNTS_PER_KEV * nominal.relative_gain)
    changes: dict[str, dict[str, float]] = {
        NOMINAL: {},
        "diffusion+": {"diffusion": nominal.diffusion * (1 + _DIFFUSION_CHANGE)},
        "pixel_gain_spread+": {"pixel_gain_spread": math.hypot(nominal.pixel_gain_spread, _RAW_PIXELS)},
        "noise+": {"noise": nominal.noise * 1.3},
        "noise-": {"noise": nominal.noise / 2},
        # A low gain, once the charges are scaled back: all that the electronics add has grown.
        "threshold+": {
            "threshold": round(lowest_gains_threshold(nominal, threshold, settings)),
            **{name: getattr(nominal, name) * factor for name in ("noise", "coherent_noise")},
            "trigger_threshold": min(nominal.trigger_threshold * factor, highest_trigger),
            "electrons_per_count": nominal.electrons_per_count / factor,
        },
    }
    for sign, mark in ((1, "+"), (-1, "-")):
        changes[f"gain{mark}"] = {"gain": nominal.gain * (1 + sign * settings.gain_change)}
        changes[f"pressure{mark}"] = {"pressure": nominal.pressure + sign * settings.pressure_change}
    return {name: with_settings(nominal, change) for name, change in changes.items()}


def lowest_gains_threshold(nominal: Detector, threshold: int, settings: CalibrationSettings) -> float:
    return (max(nominal.threshold, threshold) + 0.5) * settings.gain_range - 0.5


def state_values(detector: Detector, nominal: Detector, threshold: int) -> dict[str, float]:
    return {
        "gain": detector.relative_gain / nominal.relative_gain,
        **{name: getattr(detector, name) for name in ("pressure", "diffusion", "noise", "pixel_gain_spread")},
        "threshold": max(detector.threshold, threshold),
    }


def atlas_axes(nominal: Detector, settings: CalibrationSettings) -> list[Axis]:
    """What is fitted to each file. The ranges reach a little beyond the varied detectors."""
    pressure, diffusion = 1.1 * settings.pressure_change, max(nominal.diffusion, 1.0)
    ranges = {
        "gain": (nominal.gain / _ATLAS_GAIN, nominal.gain * _ATLAS_GAIN),
        "pressure": (max(nominal.pressure - pressure, nominal.pressure / 2), nominal.pressure + pressure),
        "diffusion": (diffusion / (1 + _DIFFUSION_CHANGE), diffusion * (1 + _DIFFUSION_CHANGE)),
        "noise": (nominal.noise / 3, max(nominal.noise * settings.gain_range, 2.0) * 1.05),
        "pixel_gain_spread": (0.0, math.hypot(nominal.pixel_gain_spread, 1.2 * _RAW_PIXELS)),
    }
    return [Axis(name=name, low=low, high=high) for name, (low, high) in ranges.items()]
