"""One table of every observation's polarization. Without a detection, a row has a limit and no degree."""

from pathlib import Path

from densemble.polarimetry.observation.result import MEASUREMENTS
from densemble.settings import Settings
from densemble.storage.tables import write_table

_IF_DETECTED = ("degree", "degree_error", "degree_systematic", "angle_deg", "angle_error_deg")
_ALWAYS = ("upper_limit", "frame", "q", "q_error", "u", "u_error", "mdp99", "significance", "events")


class Job(Settings):
    results: dict[str, Path]
    output: Path


def run(job: Job) -> None:
    results = [MEASUREMENTS.read(path) for path in job.results.values()]
    columns = {
        "observation": list(job.results),
        **{key: [result[key] if result["detected"] else None for result in results] for key in _IF_DETECTED},
        **{key: [result[key] for result in results] for key in _ALWAYS},
        "warnings": [" ".join(result["warnings"]) for result in results],
    }
    write_table(job.output, columns)
