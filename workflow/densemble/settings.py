"""The base of every settings class, and the one place where a bad setting becomes a message."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from densemble.errors import InputError

_CAUSES = {
    "extra_forbidden": "no such setting, check its spelling",
    "too_short": "give at least {min_length}, not {actual_length}",
    "too_long": "give at most {max_length}",
}
# Where a setting may have several types, pydantic names each one that it tried.
_UNION_BRANCH = re.compile(r"(constrained-)?(int|str|float)|[\w-]+\[.*\]")


class Settings(BaseModel):
    """Frozen, and strict about unknown keys, so that a typo is never a silent default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Any, source: str) -> Self:
        """Validate what a user wrote in `source`; an InputError names each bad key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = "; ".join(dict.fromkeys(_faults(error.errors())))
            raise InputError(f"{source}: {faults}") from None


def _faults(errors: Sequence[Any]) -> Iterator[str]:
    for fault in errors:
        # A list whose entries are faulty is reported as too short as well.
        depth = len(fault["loc"])
        if fault["type"] == "too_short" and any(
            other["loc"][:depth] == fault["loc"] and other is not fault for other in errors
        ):
            continue
        key = ".".join(str(part) for part in fault["loc"] if not _UNION_BRANCH.fullmatch(str(part)))
        cause = _CAUSES.get(fault["type"], "{message}").format_map(
            fault.get("ctx", {}) | {"message": fault["msg"].removeprefix("Value error, ")}
        )
        yield f"{key}: {cause}" if key else cause
