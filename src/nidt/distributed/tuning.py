"""Running scikit-learn's searches on a cluster."""

import uuid
from typing import Any

import joblib
from distributed import Client


def on_cluster(client: Client) -> joblib.parallel_config:
    """A `with` block in which scikit-learn's cross-validation and searches run on `client`'s workers.

    This is joblib's Dask backend, with the data kept by the scheduler. By itself the backend puts
    each array on one worker, and cannot send it again if that worker dies.
    """
    return joblib.parallel_config(backend="dask", client=_DurableClient(client))


class _DurableClient:
    """Sends data as a task, which the scheduler can run again, where joblib would scatter it."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    async def scatter(self, data: Any, **options: Any) -> Any:
        return self._client.submit(lambda: data, key=f"data-{uuid.uuid4().hex}")
