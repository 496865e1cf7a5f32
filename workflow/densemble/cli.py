"""The `densemble` command. A command's module is imported only when it runs, so start-up stays short."""

import atexit
import codecs
import gc
import importlib
import io
import sys
import unicodedata
from typing import Any

import click

from densemble import __version__
from densemble.errors import DensembleError, InputError

COMMANDS = {
    "run": "Run the workflow in the current folder.",
    "status": "Show the progress of a running workflow.",
    "simulate": "Simulate photoelectron tracks.",
    "reconstruct": "Turn tracks into angles, weights and energies.",
    "adapt": "Make a model for your own detector.",
    "show": "Draw chosen tracks.",
    "polarization": "Measure a source's polarization.",
    "fit": "Fit a density to a table.",
    "kde": "Estimate a kernel density from a table.",
    "harmonics": "Measure azimuthal moments.",
    "unfold": "Unfold yields and moments.",
}
_SPELLINGS = {
    "±": "+/-",
    "−": "-",
    "–": "-",
    "×": "x",
    "≤": "<=",
    "≥": ">=",
    "≈": "~",
    "→": "->",
    "°": " deg",
}
_SPELLINGS |= {"⟨": "<", "⟩": ">", "²": "^2", "⁻": "^-", "√": "sqrt", "λ": "lambda", "Σ": "sum"}


def _spell_out(error: UnicodeError) -> tuple[str | bytes, int]:
    """What is printed for a character that the terminal's encoding lacks: +/- for ±, and phi for φ."""
    assert isinstance(error, UnicodeEncodeError)
    character, after = error.object[error.start], error.start + 1
    if "\udc80" <= character <= "\udcff":
        # A byte of a file's name that the locale could not decode goes back as it came.
        return character.encode(errors="surrogateescape"), after
    greek = unicodedata.name(character, "").partition("GREEK SMALL LETTER ")[2].lower()
    plain = unicodedata.normalize("NFKD", character).encode("ascii", "ignore").decode()
    return _SPELLINGS.get(character) or greek or plain or ascii(character)[1:-1], after


class _LazyGroup(click.Group):
    def main(self, *args: Any, **options: Any) -> Any:
        codecs.register_error("densemble", _spell_out)
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="densemble")
        return super().main(*args, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        # The large libraries make millions of lasting objects. Collecting among them costs 0.3 s a command.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        return importlib.import_module(f"densemble.commands.{cmd_name}").command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except DensembleError as error:
            message, code = str(error), error.exit_code
        except MemoryError as error:
            message, code = f"out of memory; ask for less, or give the job more. {error}".strip(), 1
        except BrokenPipeError:
            raise
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            code = InputError.exit_code
        click.echo(f"densemble: {message}", err=True)
        sys.exit(code)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="densemble")
def main() -> None:
    """Density parameters from deep-ensemble predictions."""
