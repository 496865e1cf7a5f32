"""Screen and calibrate exposures of tracks, by simulation or by the user's polarized files."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from densemble.polarimetry.calibration.response import HIGHEST_MEASURED, EnergyScale
from densemble.polarimetry.calibration.spurious import SpuriousMap
from densemble.polarimetry.calibration.stored import Calibration
from densemble.polarimetry.observation import calibrating, screening
from densemble.polarimetry.observation.exposure import Exposure
from densemble.polarimetry.observation.settings import Analysis
from densemble.polarimetry.observation.unpolarized import without_spurious


@dataclass
class Calibrated:
    """Exposures that have passed every cut but that on energy, and what calibrates them."""

    exposures: list[Exposure]
    calibrators: list[calibrating.Calibrator]
    source: str
    model: str | None = None
    maps: dict[tuple[int, ...], SpuriousMap] = field(default_factory=dict)


def by_simulation(
    exposures: list[Exposure],
    unpolarized: list[Exposure],
    calibration: Calibration,
    analysis: Analysis,
    band: tuple[float, float],
    notes: list[str],
) -> Calibrated:
    screen = partial(
        screening.screen_by_model, domain=calibration.domain, notes=notes, gain_known=bool(analysis.level2)
    )
    exposures = [screen(e, band).in_band((0, HIGHEST_MEASURED)) for e in exposures]
    exposures, maps = without_spurious(exposures, [screen(e) for e in unpolarized], band)
    scale: EnergyScale = "charge" if analysis.level2 else "network"
    calibrators = calibrating.from_simulation(exposures, calibration, scale, analysis.gas_only, notes)
    return Calibrated(exposures, calibrators, "simulation", maps=maps)


def by_beams(
    exposures: list[Exposure],
    unpolarized: list[Exposure],
    beams: list[Exposure],
    analysis: Analysis,
    band: tuple[float, float],
    notes: list[str],
) -> Calibrated:
    scale = screening.common_scale([*beams, *unpolarized, *exposures])
    counts = analysis.counts_per_kev or scale * calibrating.counts_per_kev(beams)

    def by_charge(group: list[Exposure]) -> list[Exposure]:
        # The network's energies mean nothing in a detector that it does not know; charges always do.
        return [e.with_columns(energy=e.events["pha"] * (scale / counts)) for e in group]

    if not analysis.level2:
        exposures = by_charge(exposures)
        if not analysis.counts_per_kev and (np.isfinite(band[1]) or analysis.smooth or analysis.smooth_width):
            notes.append(
                f"Energies are charges at {counts:.0f} ADC counts a keV, which is the network's guess from "
                "the polarized files; give the true scale with --counts-per-kev."
            )
    domain = screening.domain_of_files([*unpolarized, *beams])
    screen = partial(screening.screen_by_files, domain=domain, notes=notes)
    unpolarized, beams = ([screen(e) for e in by_charge(group)] for group in (unpolarized, beams))
    screened, maps = without_spurious([screen(e, band) for e in exposures], unpolarized, band)
    beams, beam_maps = without_spurious(beams, unpolarized, band)
    calibrators = calibrating.from_polarized_files(exposures, beams, analysis.polarized, beam_maps, band)
    return Calibrated(screened, calibrators, "polarized files", maps=maps)
