"""The networks that can inform a tree. These are declarations; fitting never changes them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, Literal, get_args

Activation = Literal["relu", "elu", "tanh", "silu"]


@dataclass(frozen=True)
class Ensemble:
    """The default: small networks that differ on purpose, weighted on validation rows.

    Parameters
    ----------
    effort : float, default=1.0
        Multiplies the number of training steps, which is otherwise set by the number of rows.
    embedding_size : int, default=15
        The most principal components of the last hidden layers that the leaves receive.
    """

    effort: float = 1.0
    embedding_size: int = 15

    def __post_init__(self) -> None:
        _require(self, "effort", Real, 1e-3, 1e3)
        _require(self, "embedding_size", Integral, 0, 64)


@dataclass(frozen=True)
class MLP:
    """The single dense network of the NIDT paper, trained with Adam and early stopping.

    Parameters
    ----------
    layers, width : int, default=2 and 100
        Hidden layers before the embedding layer, and the units in each.
    activation : {"relu", "elu", "tanh", "silu"}, default="relu"
    dropout : float, default=0.0
    patience : int, default=20
        Epochs without a better validation loss before training stops.
    embedding_size : int, default=10
        Units in the last hidden layer, which are the embeddings.
    max_epochs, batch_size, learning_rate : default=500, 128 and 0.002
    """

    layers: int = 2
    width: int = 100
    activation: Activation = "relu"
    dropout: float = 0.0
    patience: int = 20
    embedding_size: int = 10
    max_epochs: int = 500
    batch_size: int = 128
    learning_rate: float = 0.002

    def __post_init__(self) -> None:
        _require(self, "layers", Integral, 1, 32)
        for name in ("width", "embedding_size"):
            _require(self, name, Integral, 1, 4096)
        for name in ("patience", "max_epochs", "batch_size"):
            _require(self, name, Integral, 1, 1_000_000)
        _require(self, "dropout", Real, 0, 0.9)
        _require(self, "learning_rate", Real, 1e-9, 1)
        if self.activation not in get_args(Activation):
            raise ValueError(
                f"MLP: activation must be one of {get_args(Activation)}, not {self.activation!r}."
            )


@dataclass(frozen=True, eq=False)
class Embedder:
    """Your own trained source of embeddings. A model around one can be pickled but not saved.

    Parameters
    ----------
    source : torch.nn.Module or fitted transformer
        A module is called on X as one tensor; a transformer's `transform` gets X as it came.
    layer : str, optional
        The name of the submodule whose output to take, in place of the module's own.
    embedding_size : int, default=15
        The most principal components that the leaves receive.
    """

    source: Any
    layer: str | None = None
    embedding_size: int = 15

    def __post_init__(self) -> None:
        _require(self, "embedding_size", Integral, 0, 4096)
        if hasattr(self.source, "named_modules"):
            return
        if not hasattr(self.source, "transform"):
            raise TypeError(
                f"Embedder: source must be a torch module or a fitted transformer, not {self.source!r}."
            )
        if self.layer is not None:
            raise ValueError("Embedder: layer names a part of a torch module, and a transformer has none.")

    def __sklearn_clone__(self) -> "Embedder":
        return self  # an ordinary clone would forget what the source has learnt


def with_fields(network: Any, changes: Mapping[str, Any]) -> Any:
    """A copy of a declaration with some fields changed."""
    known = [each.name for each in fields(network)] if isinstance(network, Ensemble | MLP | Embedder) else []
    for name in changes:
        if name not in known:
            hint = f"Its parameters are {known}." if known else "Only Ensemble, MLP and Embedder have any."
            raise ValueError(f"The network, {type(network).__name__}, has no parameter {name!r}. {hint}")
    return replace(network, **changes)


def _require(owner: Any, name: str, kind: Any, low: float, high: float) -> None:
    value = getattr(owner, name)
    if not (isinstance(value, kind) and low <= value <= high):
        expected = "a whole number" if kind is Integral else "a number"
        raise ValueError(
            f"{type(owner).__name__}: {name} must be {expected} from {low} to {high}, not {value!r}."
        )
