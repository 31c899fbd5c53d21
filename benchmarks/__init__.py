"""Benchmarks of nidt against its peers. Run one with `python -m benchmarks.<name> DATA_FOLDER`."""
