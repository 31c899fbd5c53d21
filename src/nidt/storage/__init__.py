"""The model file, which holds data and no code."""

from nidt.storage.container import FORMAT_VERSION, Saved, load, save

__all__ = ["FORMAT_VERSION", "Saved", "load", "save"]
