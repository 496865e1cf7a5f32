"""Make a model for a user's detector: fit the simulator to its tracks, then fine-tune and calibrate."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import yaml

from densemble.ensemble.devices import DeviceName, choose_device
from densemble.ensemble.history import HISTORY_FILE, write_history
from densemble.ensemble.settings import TrainingSettings
from densemble.ensemble.supervision import Supervision
from densemble.ensemble.training import Assignment
from densemble.errors import InputError
from densemble.parallel import usable_cores
from densemble.planning.configuration import preset_path
from densemble.plots.tracks import draw_shapes
from densemble.polarimetry import trainer
from densemble.polarimetry.calibration.build import calibrate_model
from densemble.polarimetry.calibration.settings import CalibrationSettings
from densemble.polarimetry.calibration.stored import DOMAIN_FILE, RESPONSE_FILE, write_calibration
from densemble.polarimetry.detector.learn import LearntDetector, learn_detector
from densemble.polarimetry.detector.survey import Unlabelled
from densemble.polarimetry.model import load_model
from densemble.polarimetry.model_folder import DESCRIPTION_FILE, WEIGHTS_FILE, ModelFolder, open_model_folder
from densemble.statistics.seeds import named_seed
from densemble.statistics.tabular import Tabular
from densemble.storage.atomic import atomic_folder
from densemble.storage.yaml_files import read_yaml
from densemble.tracks.batch import Tracks, concatenate
from densemble.tracks.simulation.settings import MIN_ENERGY, Detector, Source, Spread
from densemble.tracks.simulation.simulate import simulate
from densemble.tracks.simulation.to_file import simulate_file

if TYPE_CHECKING:
    import pandas as pd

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
_TRAINING_EVENTS, _CALIBRATION_EVENTS, _DRAWN_EVENTS = 1_000_000, 800_000, 20_000
_HIGHEST_LINE = 12  # keV
_SPREAD = Spread(
    pressure=0.08, diffusion=0.05, gain=0.1, noise=0.2, pixel_gain_spread=0.5, corrected_gain=1.2
)


@dataclass(frozen=True)
class Adapted(Tabular):
    """A model for one detector, and what was found of that detector."""

    folder: Path
    """Give it as `model` to `reconstruct` and `measure`."""
    learnt: LearntDetector

    def table(self) -> "pd.DataFrame":
        """The fitted settings of the simulator, with their errors."""
        import pandas as pd

        errors = self.learnt.errors
        values = {name: getattr(self.learnt.detector, name) for name in errors}
        return pd.DataFrame({"value": values, "error": errors}).rename_axis("setting")

    def heading(self) -> str:
        return f"{self.folder}: a model for this detector"

    def remarks(self) -> Sequence[str]:
        folder = self.folder
        return [
            f"Shapes agree to {self.learnt.mismatch:.2f} standard deviations; see {folder / SHAPES_FILE}.",
            f"Measure with --model {folder}, and simulate with --detector {folder / DETECTOR_FILE}.",
        ]


def adapt(
    tracks: Tracks | Path | str | Sequence[Tracks | Path | str],
    output: Path | str,
    *,
    line: float | None = None,
    level2: Path | str | Sequence[Path | str] = (),
    model: Path | str | None = None,
    effort: float = 1.0,
    seed: int = 0,
    device: DeviceName = "auto",
    threads: int | None = None,
) -> Adapted:
    """Make a model for the detector behind some tracks, which need no truth. This takes CPU-minutes.

    Without `line` or `level2`, the tracks' shapes must fix the gain to 4%.

    Args:
        tracks: At least 200 tracks of one detector: track files, or tracks in memory.
        output: The new model's folder. It also gets detector.yaml, for `simulate`, and shapes.png. An earlier
            result there is replaced, and a folder that holds anything else is refused.
        line: The energy in keV, if the source is a single line. It fixes the gain.
        level2: The Level-2 files of the same observation. Only their events are used, and their PI fixes
            the gain.
        model: The folder of the model to fine-tune; by default the bundled one.
        effort: Scales the 1.8 million tracks that are simulated to train and calibrate; 0.001 to 100.
        seed: The seed of every simulation, and of the training.
        device: `cpu` or `cuda`; `auto` takes a GPU if there is one.
        threads: By default, every core.

    Returns:
        The model's `folder`, and a `table()` of the fitted settings with their errors.

    Example:
        >>> tracks = densemble.simulate(300, energy=5.9, pressure=900)  # stands in for your detector
        >>> found = densemble.adapt(tracks, "my-detector", line=5.9)  # doctest: +SKIP
        >>> found.table().loc["pressure"]  # doctest: +SKIP
    """
    output, parts = Path(output), _listed(tracks)
    if not 0.001 <= effort <= 100:
        raise InputError(f"--effort {effort:g}: give a factor from 0.001 to 100")
    held = {path.name for path in output.iterdir()} if output.exists() else set()
    if held and held != _OWN_FILES:
        raise InputError(f"{output}: holds files that `densemble adapt` did not write; name a new folder")
    base, real = open_model_folder(model), _read(parts, line, _listed(level2))
    name = ", ".join("the tracks" if isinstance(part, Tracks) else str(part) for part in parts)
    learnt = learn_detector(real, name, seed, threads)
    with atomic_folder(output) as folder:
        _write_detector(folder / DETECTOR_FILE, learnt)
        simulated = concatenate(list(simulate(learnt.source, learnt.detector, _DRAWN_EVENTS, seed, threads)))
        draw_shapes(folder / SHAPES_FILE, real.sample, simulated, learnt.thresholds.cluster)
        _make_model(learnt, base, folder, effort, seed, device, threads)
    return Adapted(output, learnt)


def _listed(given: Any) -> list[Any]:
    """One file or batch of tracks, or several, as a list."""
    several = [given] if isinstance(given, Tracks | Path | str) else given or ()
    return [each if isinstance(each, Tracks) else Path(each) for each in several]


def _read(parts: list[Any], line: float | None, level2: list[Path]) -> Unlabelled:
    if not parts:
        raise InputError("no tracks were given")
    if line is not None and not MIN_ENERGY <= line <= _HIGHEST_LINE:
        raise InputError(f"--line {line:g}: give an energy from {MIN_ENERGY:g} to {_HIGHEST_LINE} keV")
    if not level2:
        read = [Unlabelled.of_tracks(p) if isinstance(p, Tracks) else Unlabelled.of_file(p) for p in parts]
        return Unlabelled.joined(read).of_line(line)
    if line:
        raise InputError("--line and --level2 each fix the energy scale; give one")
    if any(isinstance(part, Tracks) for part in parts):
        raise InputError("level2 is matched to the rows of track files; give those, not tracks in memory")
    from densemble.polarimetry.observation.inputs import selected_rows

    return Unlabelled.joined([Unlabelled.of_file(path, *selected_rows(path, level2)) for path in parts])


def _write_detector(path: Path, learnt: LearntDetector) -> None:
    settings = learnt.detector.model_dump(mode="json", exclude={"spread", "asymmetry", "gas_only", "chip"})
    lines = ["# Fitted by `densemble adapt`; docs/simulator.md describes the settings."]
    for name, value in settings.items():
        line = yaml.safe_dump({name: float(f"{value:.4g}") if isinstance(value, float) else value}).strip()
        lines.append(line + (f" # ± {learnt.errors[name]:.2g}" if name in learnt.errors else ""))
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _make_model(
    learnt: LearntDetector,
    base: ModelFolder,
    folder: Path,
    effort: float,
    seed: int,
    device: DeviceName,
    threads: int | None,
) -> None:
    """Fill `folder` with a calibrated model. `effort` scales the numbers of simulated tracks."""
    threads, detector = threads or usable_cores(), learnt.evened
    events = max(round(effort * _TRAINING_EVENTS), 2_000)
    training = TrainingSettings(optimizer="muon", learning_rate=1e-3, batch_size=512, epochs=1, checks=3)
    member = base.description.members[0].settings.model_copy(
        update={"training": training, "charge_scale": 1 / detector.relative_gain, "imitate": False}
    )
    source = _training_source(detector)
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


def _training_source(detector: Detector) -> Source:
    """The bundled model's training spectrum, from the lowest energy that triggers this detector."""
    points = read_yaml(preset_path("bundled"))["training_set"]["source"]["table"]
    lowest = min(detector.faintest_energy, points[-2][0])
    return Source(table=((lowest, points[0][1]), *(point for point in points if point[0] > lowest)))
