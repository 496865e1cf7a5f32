"""Time and peak memory of every feature through each interface, at three sizes, on every core.

Commands and workflows include their start-up, and a workflow's peak is that of its largest job. A Python call
is timed after a small one in the same process. Loops are compiled beforehand; `start_up` times that.
"""

import shutil
import tempfile
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import yaml

from benchmarks._calls import in_folder
from benchmarks._features import FEATURES, Feature
from benchmarks._timing import Timing, time_alone, time_command


@cache
def _folder(root: Path, inputs, size: int) -> Path:
    folder = root / f"{inputs.__name__}-{size}"
    folder.mkdir()
    time_alone(partial(in_folder, folder, inputs, size))
    return folder


def _command(feature: Feature, folders: dict[int, Path], size: int) -> Timing:
    for name, settings in feature.files.items():
        (folders[size] / name).write_text(yaml.safe_dump(settings))
    return time_command(*feature.command.format(size=size, last=size - 1).split(), cwd=folders[size])


def _python(feature: Feature, folders: dict[int, Path], size: int) -> Timing:
    return time_alone(*(partial(in_folder, folders[n], feature.call, n) for n in (size, min(folders))))


def _workflow(feature: Feature, folders: dict[int, Path], size: int) -> Timing:
    shutil.rmtree(folders[size] / "results", ignore_errors=True)
    (folders[size] / "mine.yaml").write_text(yaml.safe_dump(feature.workflow(size)))
    options = feature.workflow_options.split()
    return time_command("run", "mine.yaml", *options, "--quiet", "all", cwd=folders[size])


def measure(feature: Feature, root: Path) -> Iterator[dict]:
    folders = {size: _folder(root, feature.inputs, size) for size in feature.sizes}
    if feature.command:
        _command(feature, folders, feature.sizes[1])
    interfaces = {
        "command": feature.command and _command,
        "Python": feature.call and _python,
        "workflow": feature.workflow and _workflow,
    }
    for interface, timer in interfaces.items():
        if timer:
            small, usual, large = (timer(feature, folders, size) for size in feature.sizes)
            yield {
                "feature": feature.name,
                "sizes": " / ".join(f"{size:,}" for size in feature.sizes),
                "interface": interface,
                "seconds": " / ".join(f"{timing.wall:.3g}" for timing in (small, usual, large)),
                "× time": round(large.wall / usual.wall, 1),
                "peak MB": " / ".join(f"{timing.peak_mb:,.0f}" for timing in (small, usual, large)),
            }


def run() -> list[dict]:
    with tempfile.TemporaryDirectory() as root:
        return [row for feature in FEATURES for row in measure(feature, Path(root))]
