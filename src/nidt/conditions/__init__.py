"""The `when=` language: parsed into the project's own expressions, and never run as Python."""
