"""Write the general study's parameters as Parquet, CSV and Markdown."""

import logging
from pathlib import Path

import numpy as np

from densemble.general.results import (
    PARAMETERS,
    PARAMETERS_FILE,
    read_parameters,
    sample_section,
    warnings_of,
)
from densemble.storage.markdown import markdown_text
from densemble.storage.parquet import read_stamp
from densemble.storage.results import ResultFiles

log = logging.getLogger(__name__)


class Job(ResultFiles):
    truths: dict[str, dict[str, float]]
    """By the sample's name, in the order of `fits`."""
    simulated: bool
    fits: list[Path]
    failed: tuple[Path, ...] = ()
    """Those of `fits` whose jobs failed."""


def run(job: Job) -> None:
    parts, notes, warnings = [], {}, []
    page = ["# Results", *(["The data of this example are simulated."] if job.simulated else [])]
    for (name, truth), fits in zip(job.truths.items(), job.fits, strict=True):
        if fits in job.failed:
            page.append(f"## {markdown_text(name)}\n\n**Not fitted: a job of this sample failed.**")
            log.warning("%s has no result for %s", job.markdown, name)
            continue
        columns, stamp = read_parameters(fits, truth), read_stamp(fits / PARAMETERS_FILE)
        parts.append({"sample": np.full(len(columns["value"]), name), **columns})
        page.append(sample_section(name, columns, stamp))
        notes[name] = [*stamp["wild"], *stamp["notes"]]
        warnings += [*stamp["wild"], *(f"{name}: {each}" for each in warnings_of(columns, stamp))]
    # Every sample repeats what is said of the labelled examples.
    for warning in dict.fromkeys(warnings):
        log.warning("%s", warning)
    job.write(
        parts, PARAMETERS, {"simulated": job.simulated, "notes": notes}, lambda _: "\n\n".join(page) + "\n"
    )
