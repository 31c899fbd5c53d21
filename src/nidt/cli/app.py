"""The list of commands, and the one place where failures become messages and exit codes."""

import atexit
import gc
import os
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from nidt.cli import console
from nidt.cli.commands import (
    certify,
    compare,
    demo,
    explain,
    export,
    fit,
    monitor,
    predict,
    refit,
    report,
    scorecard,
    show,
)
from nidt.version import __version__

FAILED = 1
INTERRUPTED = 130
DEBUG_VARIABLE = "NIDT_DEBUG"

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo.demo,
    fit.fit,
    predict.predict,
    show.show,
    explain.explain,
    certify.certify,
    monitor.monitor,
    compare.compare,
    report.report,
    export.export,
    scorecard.scorecard,
    refit.refit,
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version and exit.")] = False,
) -> None:
    """Fit, read and apply Neural-Informed Decision Trees. Start with `nidt demo`."""
    if version:
        console.say(f"nidt {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        console.say(context.get_help())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    if arguments is None:  # nidt is the whole process, not a call within one
        # Searching pandas and torch for garbage on the way out is a large share of a short command.
        atexit.register(gc.freeze)
    with warnings.catch_warnings():
        warnings.showwarning = console.warning_printer()
        warnings.simplefilter("always", UserWarning)
        try:
            return app(args=arguments, prog_name="nidt", standalone_mode=False) or 0
        except (KeyboardInterrupt, typer.Abort):
            return INTERRUPTED
        except Exception as error:
            if os.environ.get(DEBUG_VARIABLE):
                raise
            console.note(f"error: {_describe(error)}")
            return getattr(error, "exit_code", FAILED)


def _describe(error: Exception) -> str:
    # The class of usage errors lives in click or in typer, depending on typer's version.
    if hasattr(error, "format_message"):
        return error.format_message()
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, OSError | ValueError | TypeError | ImportError):
        return str(error)
    return f"unexpected {type(error).__name__}: {error} (set {DEBUG_VARIABLE}=1 for a traceback)"
