"""The `densemble` command. A command's module is imported only when it runs, so start-up stays short."""

import atexit
import gc
import importlib
import sys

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


class _LazyGroup(click.Group):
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
