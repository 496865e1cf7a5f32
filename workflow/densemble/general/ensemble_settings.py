"""Which of the trained members the general study's ensemble holds."""

from typing import Literal

from pydantic import PositiveInt

from densemble.settings import Settings


class Ensemble(Settings):
    size: PositiveInt | None = None
    """By default, all."""
    choice: Literal["random", "top-error", "low-bias"] = "random"
