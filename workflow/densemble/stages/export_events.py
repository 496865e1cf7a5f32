"""Write one observation's event lists and responses, as `densemble polarization --export` does."""

from pathlib import Path

from densemble.polarimetry.exports.ixpeobssim import export_events
from densemble.polarimetry.observation.measure import measure_polarization
from densemble.polarimetry.observation.settings import Analysis
from densemble.settings import Settings


class Job(Settings):
    files: tuple[Path, ...]
    analysis: Analysis
    arf: tuple[Path, ...] = ()
    extended: bool = False
    output: Path


def run(job: Job) -> None:
    export_events(measure_polarization(job.files, job.analysis), job.output, job.arf, job.extended)
