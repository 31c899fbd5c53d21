"""The tree supervision loss."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import cross_entropy, nll_loss

from nidt.nbdt.classifier import logits_of
from nidt.nbdt.routed import RoutedClassifier


@dataclass(frozen=True)
class TreeSupervisionLoss:
    """A weighted sum of two negative log-likelihoods: of the classifier's softmax and of the tree's paths.

    Each weight is a pair, (at the start of training, at the end), and moves in a straight line between them.
    """

    tree: RoutedClassifier
    network_weight: tuple[float, float] = (1.0, 0.0)
    tree_weight: tuple[float, float] = (1.0, 1.0)

    def __post_init__(self) -> None:
        for name in ("network_weight", "tree_weight"):
            pair = getattr(self, name)
            if not isinstance(pair, tuple | list) or len(pair) != 2 or not all(each >= 0 for each in pair):
                raise ValueError(f"{name} must be two weights of 0 or more, (start, end), not {pair!r}.")

    def __call__(self, logits: Tensor, targets: Tensor, progress: float = 0.0) -> Tensor:
        """Return the batch's mean loss, given `tree.logits(x)` and the share of training that is done.

        Targets are class indices, or probabilities with the shape of `logits`.
        """
        if not 0 <= progress <= 1:
            raise ValueError(f"progress must be between 0 and 1, not {progress}.")
        logits = logits_of(logits, len(self.tree.classes))
        if targets.shape not in (logits.shape[:1], logits.shape):
            raise ValueError(
                f"targets must be class indices of shape ({len(logits)},) or probabilities of shape "
                f"{tuple(logits.shape)}, not {tuple(targets.shape)}."
            )
        network_weight, tree_weight = (
            start + progress * (end - start) for start, end in (self.network_weight, self.tree_weight)
        )
        paths = self.tree.router(logits, self.tree.rule)
        path_loss = -(targets * paths).sum(1).mean() if targets.ndim == 2 else nll_loss(paths, targets)
        if network_weight == 0:
            return tree_weight * path_loss
        return tree_weight * path_loss + network_weight * cross_entropy(logits.to(paths.dtype), targets)
