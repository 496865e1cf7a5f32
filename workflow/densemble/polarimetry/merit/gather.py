"""Join the moment analysis and the members' predictions of one pool, a chunk at a time."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from densemble.ensemble.combine import combine_angles
from densemble.errors import InputError
from densemble.polarimetry.events import EVENTS, PREDICTIONS
from densemble.polarimetry.merit.pools import CHUNK_ROWS, TRUTH
from densemble.polarimetry.merit.settings import MOMENTS
from densemble.storage.parquet import Columns, iter_columns, open_parquet


def gather_pool(
    events: Path, predictions: Mapping[str, Path], ensembles: Mapping[str, Sequence[str]]
) -> Iterator[Columns]:
    """`predictions` has a file for each member, and `ensembles` names the members of each ensemble."""
    used = {member: predictions[member] for members in ensembles.values() for member in members}
    _check_files(events, list(used.values()))
    streams = [iter_columns(path, PREDICTIONS, rows=CHUNK_ROWS) for path in used.values()]
    analysed = iter_columns(events, EVENTS, [*TRUTH, "flag", "phi_moments", "weight_moments"], CHUNK_ROWS)
    for moments, *answers in zip(analysed, *streams, strict=True):
        for path, columns in zip([events, *used.values()], [moments, *answers], strict=True):
            _check_finite(path, columns)
        by_member = dict(zip(used, answers, strict=True))
        fields = {"phi": moments["phi_moments"], "weight": moments["weight_moments"]}
        gathered = {name: np.nan_to_num(moments[name]).astype(np.float32) for name in TRUTH}
        gathered |= _source(MOMENTS, moments["flag"], fields)
        for name, members in ensembles.items():
            chosen = [by_member[member] for member in members]
            flag = np.bitwise_or.reduce([answer["flag"] for answer in chosen])
            gathered |= _source(name, flag, _combine(chosen))
        yield gathered


def _combine(members: Sequence[Columns]) -> Columns:
    if "confidence" in members[0]:
        return {"phi": members[0]["phi"], "confidence": members[0]["confidence"]}
    angles = combine_angles(((m["phi"], m["sigma"], m["weight"]) for m in members), math.pi)
    return {
        "phi": angles.angle,
        "sigma": angles.total,
        "sigma_aleatoric": angles.aleatoric,
        "sigma_epistemic": angles.epistemic,
        "phi_posterior": angles.posterior_angle,
        "weight": angles.posterior_length,
    }


def _source(name: str, flag: np.ndarray, fields: Columns) -> Columns:
    cleared = {field: np.where(flag == 0, values, 0).astype(np.float32) for field, values in fields.items()}
    return {f"{name}_{field}": values for field, values in {"flag": flag, **cleared}.items()}


def _check_files(events: Path, predictions: Sequence[Path]) -> None:
    with open_parquet(events, EVENTS) as file:
        rows = file.metadata.num_rows
        if missing := [name for name in TRUTH if name not in file.schema_arrow.names]:
            raise InputError(
                f"{events}: no {', '.join(missing)}; the study needs simulated tracks with truth"
            )
    for path in predictions:
        with open_parquet(path, PREDICTIONS) as file:
            if file.metadata.num_rows != rows:
                raise InputError(
                    f"{path}: {file.metadata.num_rows} rows, but {events} has {rows}; "
                    "make both from the same tracks"
                )


def _check_finite(path: Path, columns: Columns) -> None:
    good = columns["flag"] == 0
    for name, values in columns.items():
        if not np.isfinite(values[good]).all():
            raise InputError(f"{path}: {name} is not finite for an event with no flag; make the file again")
