"""The calibration in a model's folder: `domain.json` and `response.parquet`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from densemble.errors import InputError
from densemble.polarimetry.calibration.domain import Domain
from densemble.polarimetry.calibration.response import HIGHEST_MEASURED, SUMS, EnergyScale, Response
from densemble.storage.atomic import write_text
from densemble.storage.formats import Format
from densemble.storage.parquet import read_columns, read_stamp, table_writer

DOMAIN = Format("domains", 1)
RESPONSES = Format("responses", 1)
DOMAIN_FILE, RESPONSE_FILE = "domain.json", "response.parquet"
NOMINAL = "nominal"


class Part(NamedTuple):
    """Which simulated events a response sums. A varied detector is named like `gain+` or `pressure-`."""

    detector: str
    scale: EnergyScale
    in_gas: bool


@dataclass(frozen=True)
class Calibration:
    """`provenance` holds the hash of the `model` that this belongs to, and what was simulated."""

    domain: Domain
    parts: dict[Part, Response]
    provenance: dict[str, Any]

    def energy_of_charge(self, pha: np.ndarray) -> np.ndarray:
        """The scale called "charge": keV at the nominal gain."""
        return np.polyval(self.provenance["charge_to_energy"], pha)

    def responses(self, scale: EnergyScale, gas_only: bool) -> dict[str, Response]:
        """The response of each simulated detector."""
        gas = {part.detector: sums for part, sums in self.parts.items() if part[1:] == (scale, True)}
        return gas if gas_only else {name: gas[name] + self.parts[Part(name, scale, False)] for name in gas}


def write_calibration(folder: Path, calibration: Calibration) -> None:
    domain = DOMAIN.stamp(
        {"model": calibration.provenance["model"], "domain": calibration.domain.model_dump()}
    )
    write_text(folder / DOMAIN_FILE, json.dumps(domain))
    parts = [
        {**part._asdict(), "step": response.step, "generated": response.generated.tolist()}
        for part, response in calibration.parts.items()
    ]
    provenance = {**calibration.provenance, "parts": parts}
    with table_writer(folder / RESPONSE_FILE, RESPONSES, provenance, use_byte_stream_split=list(SUMS)) as add:
        for index, response in enumerate(calibration.parts.values()):
            cells = np.flatnonzero(response.count).astype(np.int32)
            sums = {name: getattr(response, name).ravel()[cells].astype(np.float32) for name in SUMS}
            add({"part": np.full(len(cells), index, np.int8), "cell": cells, **sums})


def read_domain(folder: Path, model_hash: str) -> Domain | None:
    """None if the model has not been calibrated."""
    path = folder / DOMAIN_FILE
    if not path.exists():
        return None
    stamp = DOMAIN.read(path)
    _check_model(stamp, model_hash, path)
    return Domain.parse(stamp["domain"], str(path))


def read_calibration(folder: Path, model_hash: str) -> Calibration:
    domain = read_domain(folder, model_hash)
    if domain is None:
        raise InputError(
            f"{folder}: this model has no calibration; use the folder that the workflow's calibrate rule "
            "writes, or give polarized calibration files"
        )
    path = folder / RESPONSE_FILE
    stamp, columns = read_stamp(path, RESPONSES), read_columns(path)
    _check_model(stamp, model_hash, path)
    parts = {}
    for index, part in enumerate(stamp.pop("parts")):
        size, rows = round(HIGHEST_MEASURED / part["step"]), columns["part"] == index
        sums = (np.bincount(columns["cell"][rows], columns[name][rows], size**2) for name in SUMS)
        response = Response(part["step"], np.array(part["generated"]), *(s.reshape(size, size) for s in sums))
        parts[Part(*(part[name] for name in Part._fields))] = response
    return Calibration(domain, parts, stamp)


def _check_model(stamp: Mapping[str, Any], model_hash: str, path: Path) -> None:
    if stamp["model"] != model_hash:
        raise InputError(
            f"{path}: made for model {stamp['model']}, not for model {model_hash} beside it; calibrate again"
        )
