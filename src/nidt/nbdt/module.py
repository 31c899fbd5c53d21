"""The Neural-Backed Decision Tree, a torch module around a classifier."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, Any, Literal

import msgspec
import torch
from torch import Tensor, nn

from nidt.nbdt import training
from nidt.nbdt.classifier import declared_classes, find_layer, in_mode
from nidt.nbdt.explanation import Explanations
from nidt.nbdt.hierarchy import Hierarchy
from nidt.nbdt.naming import name_nodes
from nidt.nbdt.routed import RoutedClassifier
from nidt.nbdt.routing import Rule

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class _ExtraState(msgspec.Struct):
    rule: Rule
    hierarchy: msgspec.Raw


class NBDT(RoutedClassifier):
    """A classifier whose last linear layer is read as a tree of decisions (Wan et al., 2021).

    Parameters
    ----------
    classifier : a module that ends in a linear layer and returns logits, or an object with `logits`.
    classes : their names, in the order of the logits. By default those of `hierarchy`, then a Hugging Face
        model's labels, then numbers.
    hierarchy : a `Hierarchy`, or nested groups for `Hierarchy.from_taxonomy`. By default it is induced from
        the last layer's weights.
    rule : "mean" scores a node by the mean of its classes' logits, so each decision is linear in the
        features; it needs `fine_tune`. "logsumexp" keeps the classifier's probabilities exactly.
    layer : the name of the last linear layer. By default the last one with an output for each class.
    copy : whether to work on a copy. With False, training or moving the tree changes `classifier` too.
    """

    def __init__(
        self,
        classifier: nn.Module,
        classes: Sequence[str] | None = None,
        *,
        hierarchy: Hierarchy | Mapping[str, Any] | Sequence[Any] | None = None,
        rule: Rule = "mean",
        layer: str | None = None,
        copy: bool = True,
    ) -> None:
        super().__init__()
        if classes is None:
            classes = hierarchy.classes if isinstance(hierarchy, Hierarchy) else declared_classes(classifier)
        self.rule = rule
        self.layer = find_layer(classifier, layer, None if classes is None else len(classes))
        self.classifier = deepcopy(classifier) if copy else classifier
        self.training = classifier.training
        labels = tuple(map(str, range(self.head.out_features) if classes is None else classes))
        if hierarchy is None:
            hierarchy = Hierarchy.induce(self.head.weight.detach().cpu().double().numpy(), labels)
        elif not isinstance(hierarchy, Hierarchy):
            hierarchy = Hierarchy.from_taxonomy(hierarchy, labels)
        elif hierarchy.classes != labels:
            raise ValueError("classes must be the hierarchy's classes, in the same order.")
        self.hierarchy = hierarchy

    @torch.no_grad()
    def predict(self, *inputs: Any, hard: bool = False, **keywords: Any) -> Tensor:
        """Return class indices: of the likeliest path or, if `hard`, of the likeliest branch at each node."""
        with in_mode(self, training=False):
            if hard:
                return self.router.greedy(self.logits(*inputs, **keywords), self.rule)
            return self(*inputs, **keywords).argmax(1)

    @torch.no_grad()
    def explain(self, *inputs: Any, hard: bool = False, **keywords: Any) -> Explanations:
        """Return each sample's path to its class, as `predict` chooses it. Both run in evaluation mode."""
        with in_mode(self, training=False):
            logs = self.node_log_probabilities(*inputs, **keywords)
        return Explanations(self.hierarchy, logs.cpu().double().numpy(), hard=hard)

    def plot(self, node: int | str | None = None, *, max_branches: int = 16) -> "Figure":
        """Draw the hierarchy, or the part below a node's name or number, folded to `max_branches`."""
        from nidt.nbdt.plots import plot_hierarchy

        return plot_hierarchy(self.hierarchy, node, max_branches=max_branches)

    def name_nodes(self, ids: Sequence[str | None] | None = None, *, overwrite: bool = False) -> "NBDT":
        """Name the inner nodes from WordNet, by the classes' `ids` or else their names. Return the tree."""
        self.hierarchy = name_nodes(self.hierarchy, ids, overwrite=overwrite)
        return self

    def fine_tune(
        self,
        loader: Iterable[Any],
        *,
        train: Literal["head", "all"] = "head",
        distil: float = 0.75,
        head_steps: int | None = None,
        epochs: int = 3,
        learning_rate: float = 1e-4,
        progress: bool = True,
        random_state: int = 0,
    ) -> "NBDT":
        """Train the weights to suit the hierarchy, which stays as it is, and return this tree.

        Parameters
        ----------
        loader : batches of `(inputs, ..., labels)`, `(dict of inputs, labels)` or a dict with "labels".
        train : "head" reads the loader once and fits the last layer. "all" then trains the whole network.
        distil : the share of the head's target that is the classifier's own softmax; the rest is the label.
        head_steps : steps of 256 rows. By default 1,000, or ten passes if that is more. 0 skips the head.
        epochs, learning_rate : for the whole network.
        progress : whether to show a bar in terminals and notebooks.
        random_state : seeds the head's fit. Dropout and shuffling follow `torch.manual_seed`.
        """
        training.fine_tune(
            self,
            loader,
            train=train,
            distil=distil,
            head_steps=head_steps,
            epochs=epochs,
            learning_rate=learning_rate,
            progress=progress,
            random_state=random_state,
        )
        return self

    def get_extra_state(self) -> Tensor:
        # JSON in a tensor, so that safetensors and torch.load(weights_only=True) both take the state_dict.
        text = msgspec.json.encode(_ExtraState(self.rule, msgspec.Raw(self.hierarchy.to_json())))
        return torch.frombuffer(bytearray(text), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        # torch calls this method before loading the classifier, so a refusal leaves the weights unchanged.
        try:
            saved = msgspec.json.decode(state.cpu().numpy().tobytes(), type=_ExtraState)
            hierarchy = Hierarchy.from_json(bytes(saved.hierarchy))
        except (msgspec.DecodeError, ValueError) as error:
            raise ValueError(f"The state_dict's rule and hierarchy are damaged: {error}") from error
        if saved.rule != self.rule:
            raise ValueError(
                f"These weights were saved with rule={saved.rule!r}, but this tree has rule={self.rule!r}. "
                f"Build it with rule={saved.rule!r}; to switch on purpose, assign tree.rule after loading."
            )
        self.hierarchy = hierarchy

    def extra_repr(self) -> str:
        return f"{self.hierarchy}, rule={self.rule!r}, layer={self.layer!r}"
