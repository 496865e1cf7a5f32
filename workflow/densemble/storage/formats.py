"""The stamp on everything that densemble stores: what it is, in which version, and what made it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from densemble import __version__
from densemble.errors import InputError


@dataclass(frozen=True)
class Format:
    """A kind of stored thing. Raise `version`, and migrate the older ones, when its meaning changes."""

    kind: str
    version: int

    def stamp(self, provenance: Mapping[str, Any]) -> dict[str, Any]:
        return {**provenance, "kind": self.kind, "format_version": self.version, "densemble": __version__}

    def read(self, path: Path) -> dict[str, Any]:
        """A JSON file that holds a stamp of this kind."""
        try:
            stamp = dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(
                f"{path}: truncated, damaged or not valid JSON ({error}); copy or make it again"
            ) from None
        self.check(stamp, path)
        return stamp

    def check(self, stamp: Mapping[str, Any], path: Path) -> None:
        kind = stamp.get("kind")
        if kind != self.kind:
            found = f"holds densemble {kind}" if kind else "was not written by densemble"
            raise InputError(f"{path}: this {found}, but {self.kind} are needed here")
        if stamp.get("format_version", 0) > self.version:
            raise InputError(
                f"{path}: written by the newer densemble {stamp.get('densemble')}; upgrade to open it"
            )
