"""Fitting, scoring, monitoring and tuning on Dask, for tables that are larger than memory."""

try:
    import dask.dataframe  # noqa: F401
    import distributed  # noqa: F401
except ImportError as error:
    raise ImportError(
        'nidt.distributed needs the dask extra. In a clone of nidt, run: pip install ".[dask]"'
    ) from error

from nidt.distributed.fitting import fit, refit
from nidt.distributed.monitoring import monitor
from nidt.distributed.predicting import predict
from nidt.distributed.tuning import on_cluster

__all__ = ["fit", "monitor", "on_cluster", "predict", "refit"]
