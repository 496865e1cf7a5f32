"""Density parameters from deep-ensemble predictions, with honest errors.

Any data: `fit`, `fit_ensemble`, `kernel_density`, `moments` and `unfold`.
X-ray polarimetry: `simulate`, `reconstruct`, `adapt` and `measure`.
Results print with their errors, give a pandas `table()`, and are drawn by `plot`. See help() of each name.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# A name's module is imported when the name is first used, since some take seconds.
_HOMES = {
    "fit": "table_fit:fit",
    "fit_ensemble": "stages.general.in_process:fit_ensemble",
    "kernel_density": "kde.density_tables:kernel_density",
    "moments": "kde.harmonics_tables:moments",
    "unfold": "unfolding.tables:unfold",
    "plot": "plots.results:plot",
    "plot_track": "plots.tracks:plot_track",
    "simulate": "tracks.simulation.to_file:simulate_tracks",
    "reconstruct": "polarimetry.reconstruct:reconstruct_table",
    "adapt": "adaptation:adapt",
    "measure": "polarimetry.observation.measure:measure_polarization",
    "Analysis": "polarimetry.observation.settings:Analysis",
    "DensembleError": "errors:DensembleError",
    "InputError": "errors:InputError",
}
__all__ = [
    "Analysis",
    "DensembleError",
    "InputError",
    "adapt",
    "fit",
    "fit_ensemble",
    "kernel_density",
    "measure",
    "moments",
    "plot",
    "plot_track",
    "reconstruct",
    "simulate",
    "unfold",
]

if TYPE_CHECKING:
    from densemble.adaptation import adapt
    from densemble.errors import DensembleError, InputError
    from densemble.kde.density_tables import kernel_density
    from densemble.kde.harmonics_tables import moments
    from densemble.plots.results import plot
    from densemble.plots.tracks import plot_track
    from densemble.polarimetry.observation.measure import measure_polarization as measure
    from densemble.polarimetry.observation.settings import Analysis
    from densemble.polarimetry.reconstruct import reconstruct_table as reconstruct
    from densemble.stages.general.in_process import fit_ensemble
    from densemble.table_fit import fit
    from densemble.tracks.simulation.to_file import simulate_tracks as simulate
    from densemble.unfolding.tables import unfold
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'densemble' has no attribute {name!r}")
        module, attribute = _HOMES[name].split(":")
        return getattr(import_module(f"densemble.{module}"), attribute)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
