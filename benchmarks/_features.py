"""Times a feature as a command, as a Python call and as a workflow, at a small and a large size."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import yaml

from benchmarks._timing import Timing, one_thread, time_alone, time_command

CLOCK = (
    "CPU seconds on one thread, at the small and the large size. Commands and workflows include their "
    "start-up, and Python calls do not; no time includes compiling. Memory is the highest peak of any process"
)


@dataclass(frozen=True)
class Feature:
    """`inputs` writes files of a size. `command` and `call`, which is Python, may hold {size} and {last}."""

    name: str
    sizes: tuple[int, int]
    inputs: Callable[[int], None]
    command: str = ""
    call: str = ""
    workflow: Callable[[int], dict] | None = None
    workflow_options: str = ""


def _in_folder(folder: Path, function: Callable, *arguments: object) -> None:
    with contextlib.chdir(folder):
        function(*arguments)


@cache
def _folder(root: Path, inputs: Callable[[int], None], size: int) -> Path:
    (folder := root / f"{inputs.__name__}-{size}").mkdir()
    _in_folder(folder, inputs, size)
    return folder


def _filled(text: str, size: int) -> str:
    return text.replace("{size}", str(size)).replace("{last}", str(size - 1))


def _python(feature: Feature, folder: Path, size: int) -> Timing:
    call = partial(_in_folder, folder, exec, f"import densemble\n{_filled(feature.call, size)}", {})
    return time_alone(call, warm_up=call)


def _command(feature: Feature, folder: Path, size: int) -> Timing:
    return time_command(*_filled(feature.command, size).split(), cwd=folder)


def _workflow(feature: Feature, folder: Path, size: int) -> Timing:
    shutil.rmtree(folder / "results", ignore_errors=True)
    (folder / "mine.yaml").write_text(yaml.safe_dump(feature.workflow(size)))
    return time_command("run", "mine.yaml", *feature.workflow_options.split(), "--quiet", "all", cwd=folder)


def _timings(feature: Feature, root: Path) -> Iterator[tuple[str, list[Timing]]]:
    """Python comes first, since its untimed call compiles what the others need."""
    interfaces = {
        "Python": feature.call and _python,
        "command": feature.command and _command,
        "workflow": feature.workflow and _workflow,
    }
    for name, timer in interfaces.items():
        sizes = feature.sizes if timer else ()
        yield name, [timer(feature, _folder(root, feature.inputs, size), size) for size in sizes]


@one_thread()
def measure(features: list[Feature]) -> list[dict]:
    rows = []
    with tempfile.TemporaryDirectory() as root:
        for feature in features:
            taken = dict(_timings(feature, Path(root)))
            peaks = [
                max(each.peak_mb for each in own) for own in zip(*filter(None, taken.values()), strict=True)
            ]
            rows.append(
                {"feature": feature.name, "sizes": " / ".join(f"{size:,}" for size in feature.sizes)}
                | {name: " / ".join(f"{each.cpu:.3g}" for each in own) for name, own in taken.items()}
                | {"peak MB": " / ".join(f"{peak:,.0f}" for peak in peaks)}
            )
    return rows
