"""`densemble.fit_ensemble`: the general study's stages for one sample, run in turn in this process."""

import logging
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from densemble.ensemble.devices import torch_threads
from densemble.errors import InputError
from densemble.general.ensemble_fit import EnsembleFit
from densemble.general.reading import in_memory
from densemble.general.results import DENSITY_FILE, LABEL_DENSITIES, PARAMETERS, PARAMETERS_FILE
from densemble.general.settings import GeneralMethod, ModuleSettings
from densemble.plugins import source_file
from densemble.stages import train
from densemble.stages.general import fit, gather, predict, prepare
from densemble.storage.parquet import read_columns, read_stamp
from densemble.storage.shards import part_file

log = logging.getLogger(__name__)


def fit_ensemble(
    labelled: Any,
    sample: Any,
    density: str | Callable[..., Any] | Mapping[str, Any] = "gaussian",
    *,
    range: tuple[float, float] | None = None,
    inputs: str | Sequence[str] | Mapping[str, Any] | None = None,
    label: str | Mapping[str, Any] = "labels",
    network: str | Callable[..., Any] | Mapping[str, Any] = "mlp",
    own: Any = None,
    cache: str | Path | None = None,
    seed: int = 0,
    training_threads: int = 1,
    **settings: Any,
) -> EnsembleFit:
    """Train an ensemble on labelled examples, and fit the density of a sample's unknown labels.

    This is the general study of docs/general.md for one sample, with no YAML file and no Snakemake.

    Args:
        labelled: A pair of arrays (inputs, labels); a data frame or a mapping of arrays; or a file's path.
        sample: The unlabelled examples: an array of inputs, a data frame, a mapping, or a file's path.
        density: A name or a function, as for `densemble.fit`; or the study's `density` keys as a mapping,
            such as {"density": "binomial", "covariates": ["dose"]}.
        range: (low, high), to which the density is cut; radians for an angle.
        inputs: The names of what the networks see. By default "inputs" or, if the sample is a data frame or
            a mapping, all its columns but the label and the covariates.
        label: The label's name; or a mapping such as {"columns": "kind", "kind": "class", "classes": [...]}.
        network: "mlp", "resnet-1d" or "resnet-2d"; a mapping such as {"kind": "mlp", "width": 64}; or a
            top-level function of (shape, outputs) that returns a torch module.
        own: About 100 examples drawn from the sample at random, with their labels, in the form of
            `labelled`. They correct for inputs that are unlike the labelled ones.
        cache: A folder that keeps the trained members, so that another sample or density trains nothing.
        seed: For the split, the training and the fits.
        training_threads: For torch. More help only a large network, and only on idle cores.
        **settings: The study's other keys: `members`, `training`, `output`, `components`, `split`,
            `ensemble`, `penalty`, `weighting` and `replicates`.

    Returns:
        The result: `result[name]` is (value, total error). It also has `table()`, `label_density`,
        `predictions` and `warnings()`.

    Example:
        >>> import numpy as np, densemble
        >>> rng = np.random.default_rng(0)
        >>> def observe(height):
        ...     return rng.normal(height, 8)
        >>> labels = rng.uniform(130, 210, 10_000)
        >>> town = observe(rng.normal(172, 7, 2000))  # these scatter by 10.6
        >>> labelled = observe(labels), labels
        >>> result = densemble.fit_ensemble(labelled, town, members=1, training={"steps": 200})
        >>> width, error = result["scale"]
        >>> abs(width - 7) < 3 * error < 2
        True
    """
    given = {
        "density": _section(density, "density") | ({} if range is None else {"range": range}),
        "label": _section(label, "columns"),
        "network": _own_network(network, cache) if callable(network) else _section(network, "kind"),
    }
    if inputs is None and hasattr(sample, "keys"):
        others = {*_listed(given["label"].get("columns", "labels")), *given["density"].get("covariates", ())}
        inputs = [name for name in dict(sample) if name not in others]
    given["inputs"] = {} if inputs is None else _section(inputs, "columns")
    if not (isinstance(training_threads, int) and 1 <= training_threads <= 1024):
        raise InputError(f"training_threads: is {training_threads!r}; give a whole number from 1 to 1,024")
    method = GeneralMethod.parse(given | settings, "fit_ensemble")

    seen, labels, covariates = method.inputs.columns, method.label.columns, method.density.covariates
    examples = (
        _shards(labelled, [*seen, *labels], "the labelled examples"),
        _shards(sample, [*seen, *covariates], "the sample"),
        [] if own is None else _shards(own, [*seen, *labels, *covariates], "the sample's own examples"),
    )
    with tempfile.TemporaryDirectory(prefix="densemble-") as folder, torch_threads(training_threads):
        result = _run_stages(method, *examples, seed, Path(folder), None if cache is None else Path(cache))
    for warning in result.warnings():
        log.warning("%s", warning)
    return result


def _section(given: Any, main_key: str) -> dict[str, Any]:
    return dict(given) if isinstance(given, Mapping) else {main_key: given}


def _listed(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _own_network(build: Callable[..., Any], cache: str | Path | None) -> dict[str, Any]:
    name = getattr(build, "__qualname__", "")
    if not name.isidentifier():
        raise InputError("network: define the function or class at the top level of a module or notebook")
    if cache is not None:
        raise InputError(
            "cache: an edit to the network could go unnoticed; put it in a file, and give "
            'network={"kind": "module", "module": "file.py:name"}'
        )
    return {"kind": "module", "module": f"{build.__module__}:{name}"}


def _shards(source: Any, names: Sequence[str], what: str) -> list[Any]:
    paths = source if isinstance(source, list) and source else [source]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        return [Path(path).expanduser() for path in paths]
    if not hasattr(source, "keys"):
        arrays = source if isinstance(source, tuple) else (source,)
        if len(arrays) != len(names):
            raise InputError(
                f"{what}: give a tuple or a mapping with an array for each of {', '.join(names)}"
            )
        source = zip(names, arrays, strict=True)
    return [in_memory(dict(source), names, what)]


def _run_stages(
    method: GeneralMethod,
    labelled_files: list[Any],
    sample_files: list[Any],
    own: list[Any],
    seed: int,
    folder: Path,
    cache: Path | None,
) -> EnsembleFit:
    """The jobs of workflow/rules/general.smk. Both sets of examples are checked before any training."""
    labelled, examples, held_out, predictions, posteriors, fits = (
        folder / name for name in ("labelled", "sample", "held-out", "predictions", "posteriors", "fits")
    )
    members = [folder / "members" / f"member-{index:02d}" for index in range(method.members)]

    def run(stage: Any, **fields: Any) -> None:
        """A field that is not given is the method's setting of that name, if it has one."""
        shared = {name: getattr(method, name) for name in stage.Job.model_fields if hasattr(method, name)}
        stage.run(stage.Job.parse(shared | fields, "fit_ensemble"))

    run(prepare, files=labelled_files, seed=seed, output=labelled)
    run(
        prepare,
        files=sample_files,
        own=own,
        covariates=method.density.covariates,
        split=None,
        output=examples,
    )
    for member in members:
        log.info("training %s of %d", member.name, len(members))
        run(
            train,
            trainer="densemble.general.trainer",
            name=member.name,
            seed=seed,
            recipe=method.member.model_dump(mode="json"),
            training=[labelled],
            validation=[labelled],
            plugins=_training_code(method) if cache else (),
            member=member,
            results=cache or folder,
        )
    run(predict, members=members, examples=labelled, parts=["tuning", "closure"], predictions=held_out)
    parts = ["sample", "own"] if own else ["sample"]
    run(predict, members=members, examples=examples, parts=parts, predictions=predictions)
    both = {"seed": seed, "recalibrate": bool(own), "examples": examples, "labelled": labelled}
    run(gather, **both, members=members, predictions=predictions, held_out=held_out, posteriors=posteriors)
    run(fit, **both, posteriors=posteriors, fits=fits)

    predicted = pd.read_parquet(part_file(posteriors, "sample"))
    return EnsembleFit(
        pd.DataFrame(read_columns(fits / PARAMETERS_FILE, PARAMETERS)),
        pd.DataFrame(read_columns(fits / DENSITY_FILE, LABEL_DENSITIES)),
        predicted.loc[:, ~predicted.columns.str.startswith("mixture_")],
        method.label,
        read_stamp(fits / PARAMETERS_FILE),
    )


def _training_code(method: GeneralMethod) -> list[Path]:
    """The user's files whose change must retrain a cached member."""
    network = method.network.module if isinstance(method.network, ModuleSettings) else None
    return [source_file(name) for name in (network, method.penalty and method.penalty.function) if name]
