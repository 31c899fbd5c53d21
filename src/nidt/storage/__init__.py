"""The model file, which holds data and no code.

`container` keeps a description and its arrays, `upgrades` brings an old description up to date,
`records` says what a current one holds, and `conversion` leads between records and a fitted model.
"""

from nidt.storage.conversion import Saved
from nidt.storage.model_file import load, save
from nidt.storage.records import FORMAT_VERSION

__all__ = ["FORMAT_VERSION", "Saved", "load", "save"]
