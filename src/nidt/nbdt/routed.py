"""A classifier read through a hierarchy: the part of an `NBDT` that its loss and its training use."""

from typing import Any, cast, get_args

from torch import Tensor, nn

from nidt.nbdt.classifier import logits_of
from nidt.nbdt.hierarchy import Hierarchy
from nidt.nbdt.routing import Router, Rule


class RoutedClassifier(nn.Module):
    classifier: nn.Module
    layer: str  # the name of `head` within the classifier

    @property
    def head(self) -> nn.Linear:
        """The classifier's last linear layer."""
        return cast(nn.Linear, self.classifier.get_submodule(self.layer))

    @property
    def rule(self) -> Rule:
        """How a node is scored. Assign the other rule to read the same weights by it."""
        return self._rule

    @rule.setter
    def rule(self, rule: Rule) -> None:
        if rule not in get_args(Rule):
            raise ValueError(f"rule must be 'mean' or 'logsumexp', not {rule!r}.")
        self._rule = rule

    @property
    def classes(self) -> tuple[str, ...]:
        return self.hierarchy.classes

    @property
    def hierarchy(self) -> Hierarchy:
        """The tree of classes. Assign another, or a renamed one, to use it from then on."""
        return self._hierarchy

    @hierarchy.setter
    def hierarchy(self, hierarchy: Hierarchy) -> None:
        if len(hierarchy.classes) != self.head.out_features:
            raise ValueError(
                f"The hierarchy has {len(hierarchy.classes)} classes, "
                f"but the classifier has {self.head.out_features}."
            )
        self._hierarchy = hierarchy
        self.router = Router(hierarchy).to(self.head.weight.device)

    def logits(self, *inputs: Any, **keywords: Any) -> Tensor:
        """Return the classifier's own logits, (batch, classes)."""
        return logits_of(self.classifier(*inputs, **keywords), len(self.classes))

    def forward(self, *inputs: Any, **keywords: Any) -> Tensor:
        """Return the log probability of the path to each class, (batch, classes)."""
        return self.router(self.logits(*inputs, **keywords), self.rule)

    def node_log_probabilities(self, *inputs: Any, **keywords: Any) -> Tensor:
        """Return the log probability of each node given its parent, (batch, nodes); 0 for the root."""
        return self.router.nodes(self.logits(*inputs, **keywords), self.rule)
