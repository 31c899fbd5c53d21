"""The `nidt` command. Modules that define commands import heavy libraries only when the command runs."""

from nidt.cli.app import main

__all__ = ["main"]
