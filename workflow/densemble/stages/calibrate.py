"""Copy a model, and add the domain and the response that simulation gives it."""

import shutil
from pathlib import Path

from pydantic import Field

from densemble.ensemble.devices import DeviceName
from densemble.polarimetry.calibration.build import calibrate_model
from densemble.polarimetry.calibration.settings import CalibrationSettings
from densemble.polarimetry.calibration.stored import write_calibration
from densemble.polarimetry.model import load_model
from densemble.settings import Settings
from densemble.storage.atomic import atomic_folder
from densemble.tracks.simulation.settings import Detector


class Job(Settings):
    model: Path
    output: Path
    seed: int
    detector: Detector = Field(default_factory=Detector)
    calibration: CalibrationSettings = Field(default_factory=CalibrationSettings)
    device: DeviceName = "auto"


def run(job: Job) -> None:
    calibration = calibrate_model(load_model(job.model, job.device), job.detector, job.calibration, job.seed)
    with atomic_folder(job.output) as folder:
        for file in job.model.iterdir():
            if file.is_file():
                shutil.copyfile(file, folder / file.name)
        write_calibration(folder, calibration)
