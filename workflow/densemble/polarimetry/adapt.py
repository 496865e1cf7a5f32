"""Make a model for a learnt detector: fine-tune one on its simulated tracks, and calibrate that."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from densemble.ensemble.assignment import Assignment
from densemble.ensemble.devices import DeviceName, choose_device
from densemble.ensemble.history import HISTORY_FILE, write_history
from densemble.ensemble.settings import TrainingSettings
from densemble.ensemble.supervision import Supervision
from densemble.errors import InputError
from densemble.parallel import usable_cores
from densemble.polarimetry import trainer
from densemble.polarimetry.calibration.build import calibrate_model
from densemble.polarimetry.calibration.settings import CalibrationSettings
from densemble.polarimetry.calibration.stored import DOMAIN_FILE, RESPONSE_FILE, write_calibration
from densemble.polarimetry.detector.learn import LearntDetector
from densemble.polarimetry.model import load_model
from densemble.polarimetry.model_folder import DESCRIPTION_FILE, WEIGHTS_FILE, ModelFolder
from densemble.statistics.seeds import named_seed
from densemble.tracks.simulation.settings import Source, Spread
from densemble.tracks.simulation.to_file import simulate_file

log = logging.getLogger(__name__)
DETECTOR_FILE, SHAPES_FILE = "detector.yaml", "shapes.png"
_OWN_FILES = {
    DESCRIPTION_FILE,
    WEIGHTS_FILE,
    HISTORY_FILE,
    DOMAIN_FILE,
    RESPONSE_FILE,
    DETECTOR_FILE,
    SHAPES_FILE,
}
# As the bundled model's: falling, and sparse above copper's K edge.
_SPECTRUM = ((1, 0.5), (2, 1), (3, 0.8), (4.5, 0.55), (6.5, 0.4), (8.5, 0.3), (9, 0.04), (12, 0.02))
_TRAINING_EVENTS, _CALIBRATION_EVENTS = 1_000_000, 800_000
_SPREAD = Spread(
    pressure=0.08, diffusion=0.05, gain=0.1, noise=0.2, pixel_gain_spread=0.5, corrected_gain=1.2
)


def check_output(folder: Path) -> None:
    """An earlier result may be replaced, but nothing else."""
    held = {path.name for path in folder.iterdir()} if folder.exists() else set()
    if held and held != _OWN_FILES:
        raise InputError(f"{folder}: holds files that `densemble adapt` did not write; name a new folder")


def write_detector(path: Path, learnt: LearntDetector) -> None:
    settings = learnt.detector.model_dump(mode="json", exclude={"spread", "asymmetry", "gas_only", "chip"})
    lines = ["# Fitted by `densemble adapt`; docs/simulator.md describes the settings."]
    for name, value in settings.items():
        line = yaml.safe_dump({name: float(f"{value:.4g}") if isinstance(value, float) else value}).strip()
        lines.append(line + (f" # ± {learnt.errors[name]:.2g}" if name in learnt.errors else ""))
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def adapt_model(
    learnt: LearntDetector,
    base: ModelFolder,
    folder: Path,
    effort: float = 1.0,
    seed: int = 0,
    device: DeviceName = "auto",
    threads: int | None = None,
) -> None:
    """Fill `folder` with a calibrated model. `effort` scales the numbers of simulated tracks."""
    threads, detector = threads or usable_cores(), learnt.evened
    events = max(round(effort * _TRAINING_EVENTS), 2_000)
    training = TrainingSettings(optimizer="muon", learning_rate=1e-3, batch_size=512, epochs=1, checks=3)
    member = base.description.members[0].settings.model_copy(
        update={"training": training, "charge_scale": 1 / detector.relative_gain, "imitate": False}
    )
    lowest = min(detector.faintest_energy, _SPECTRUM[-2][0])
    source = Source(table=((lowest, _SPECTRUM[0][1]), *(point for point in _SPECTRUM if point[0] > lowest)))
    with TemporaryDirectory(prefix="densemble-") as scratch:
        log.info("Simulating %s tracks, and training on them", f"{events:,}")
        files = {
            Path(scratch, "training.parquet"): events,
            Path(scratch, "validation.parquet"): events // 50 + 500,
        }
        for path, count in files.items():
            varied = detector.model_copy(update={"spread": _SPREAD})
            simulate_file(path, source, varied, count, named_seed(seed, path.stem), threads)
        recipe = trainer.Recipe(member=member, thresholds=learnt.thresholds).model_dump()
        taught, held_out = ([path] for path in files)
        task = Assignment(
            "adapted",
            seed,
            recipe,
            taught,
            held_out,
            base.folder,
            choose_device(device),
            threads,
            Supervision("adapted"),
        )
        finished = trainer.train(task)
    finished.write(folder)
    write_history(folder, finished.history, {"member": task.name, "seed": seed})

    log.info("Calibrating")
    events = max(round(effort * _CALIBRATION_EVENTS), 8_000)
    settings = CalibrationSettings(
        events=events,
        varied_events=events // 8,
        pressure_change=min(0.12 * detector.pressure, 200),
        gain_range=1.5,
    )
    write_calibration(folder, calibrate_model(load_model(folder, device), detector, settings, seed, threads))
