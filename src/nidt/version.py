"""The version, apart from `nidt/__init__.py` so that the lower layers need not import the top one."""

__version__ = "0.1.0"
