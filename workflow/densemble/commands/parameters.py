"""The options that bound, fix and start a fit's parameters."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import click

from densemble.errors import InputError
from densemble.likelihood.model import parameter_settings


def parameter_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for name, form, meaning in (
        ("--start", "NAME=VALUE", "Where a parameter starts."),
        ("--fix", "NAME=VALUE", "Hold a parameter fixed."),
        ("--bounds", "NAME=LO:HI", "Bound a parameter; an end may be empty."),
    ):
        command = click.option(name, multiple=True, metavar=form, help=meaning)(command)
    return command


def assignments(bounds: Sequence[str], fix: Sequence[str], start: Sequence[str]) -> dict[str, dict[str, Any]]:
    """For each of the three options, its numbers by parameter."""
    texts = {"bounds": bounds, "fix": fix, "start": start}
    return {option: dict(_assignment(option, text) for text in given) for option, given in texts.items()}


def given_parameters(
    bounds: Sequence[str], fix: Sequence[str], start: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """The fields of a `Parameter` for each name that the options mention."""
    return parameter_settings(**assignments(bounds, fix, start))


def _assignment(option: str, text: str) -> tuple[str, Any]:
    name, equals, value = text.rpartition("=")
    with suppress(ValueError):
        if equals and option != "bounds":
            return name.strip(), float(value)
        if equals and value.count(":") == 1:
            return name.strip(), [float(end) if end.strip() else None for end in value.split(":")]
    raise InputError(f"--{option} {text}: expected NAME={'LO:HI' if option == 'bounds' else 'VALUE'}")
