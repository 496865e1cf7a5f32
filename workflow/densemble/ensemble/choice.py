"""Which of the trained members an ensemble holds."""

from typing import Literal

from pydantic import PositiveInt

from densemble.settings import Settings


class Choice(Settings):
    size: PositiveInt | None = None
    """By default, all."""
    choice: Literal["random", "top-error", "low-bias"] = "random"
