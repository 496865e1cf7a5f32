"""The base of every settings class, and the one place where a bad setting becomes a message."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from densemble.errors import InputError


class Settings(BaseModel):
    """Frozen, and strict about unknown keys, so that a typo is never a silent default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Any, source: str) -> Self:
        """Validate what a user wrote in `source`; an InputError names each bad key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = "; ".join(_describe(fault) for fault in error.errors())
            raise InputError(f"{source}: {faults}") from None


def _describe(fault: Any) -> str:
    key = ".".join(str(part) for part in fault["loc"])
    unknown = fault["type"] == "extra_forbidden"
    cause = "no such setting, check its spelling" if unknown else fault["msg"].removeprefix("Value error, ")
    return f"{key}: {cause}" if key else cause
