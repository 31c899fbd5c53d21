"""Calling a user's own torch module or fitted transformer."""

import copy
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from nidt.data.errors import RowError
from nidt.data.numbers import to_numbers
from nidt.data.tables import read_table
from nidt.networks import Embedder

BATCH_ROWS = 4096
MAX_WIDTH = 8192


class OwnEmbeddings:
    """Keeps a copy of the source, so that training it further cannot change a fitted model."""

    def __init__(self, declared: Embedder, names: tuple[str, ...] | None) -> None:
        self.source, self.layer, self.names = copy.deepcopy(declared.source), declared.layer, names
        if not hasattr(self.source, "transform") or hasattr(self.source, "named_modules"):
            self.source = self.source.cpu().eval()
            if self.layer is not None and self.layer not in (known := dict(self.source.named_modules())):
                raise ValueError(f"The module has no layer {self.layer!r}. Its layers are {list(known)[1:]}.")

    def __call__(self, X: Any) -> np.ndarray:
        output = self._forward(X) if hasattr(self.source, "named_modules") else self._transform(X)
        if np.prod(output.shape[1:]) > MAX_WIDTH:
            raise ValueError(f"The embeddings have shape {output.shape}; the limit is {MAX_WIDTH:,} columns.")
        embeddings = np.asarray(output.toarray() if hasattr(output, "toarray") else output, dtype=np.float64)
        embeddings = embeddings.reshape(len(embeddings), -1)
        if not (finite := np.isfinite(embeddings).all(axis=1)).all():
            raise RowError("Your network's embeddings are not finite", int(finite.argmin()))
        return embeddings

    def _transform(self, X: Any) -> Any:
        try:
            return self.source.transform(X)
        except NotFittedError:
            raise ValueError(
                "The transformer given as network is not fitted. Fit it first, and wrap it in "
                "nidt.Embedder so that it stays fitted when the estimator is cloned."
            ) from None

    def _forward(self, X: Any) -> np.ndarray:
        import torch

        table = read_table(X)
        names = self.names if self.names and table.named else table.names
        cells = [to_numbers(table.column(table.names.index(name)), f"Column {name!r}") for name in names]
        dtype = next(self.source.parameters(), torch.empty(0)).dtype
        outputs: list[Any] = []
        tapped = self.source.get_submodule(self.layer or "")
        hook = tapped.register_forward_hook(lambda module, inputs, output: outputs.append(output.clone()))
        with hook, torch.no_grad():
            for batch in torch.tensor(np.column_stack(cells), dtype=dtype).split(BATCH_ROWS):
                self.source(batch)
        embeddings = torch.cat(outputs).double().numpy()
        if len(embeddings) != table.n_rows:
            raise ValueError(f"Layer {self.layer!r} must run once, and give one embedding for each row.")
        return embeddings
