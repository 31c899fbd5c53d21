"""From a classifier's logits to the probabilities of branches and paths, for all nodes at once.

A branch is the edge into a node. Branches are stored with siblings side by side and families sorted by size,
so one softmax serves every family of a size: a binary tree needs one in all. Inside this module the batch is
the last axis, which makes a sum over classes or over branches a sum of whole rows.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate, chain
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from nidt.nbdt.hierarchy import Hierarchy

Rule = Literal["mean", "logsumexp"]


class _Bags(nn.Module):
    """A sparse 0/1 matrix: row i of the result pools the input rows listed in bag i."""

    rows: Tensor
    starts: Tensor
    sizes: Tensor

    def __init__(self, bags: Sequence[Sequence[int]]) -> None:
        super().__init__()
        sizes = [len(bag) for bag in bags]
        self.register_buffer("rows", torch.tensor(list(chain(*bags))), persistent=False)
        self.register_buffer("starts", torch.tensor([0, *accumulate(sizes[:-1])]), persistent=False)
        self.register_buffer("sizes", torch.tensor(sizes), persistent=False)

    def forward(self, values: Tensor, mode: str = "sum") -> Tensor:
        if not values.shape[1]:  # embedding_bag fails on an empty batch when it has several threads
            return values.new_empty((len(self.starts), 0))
        return embedding_bag(self.rows, values.detach().contiguous(), self.starts, mode=mode)


class _Sum(torch.autograd.Function):
    """Sum by bags, with the transposed bags as the gradient. embedding_bag's own sorts on every call."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, bags: _Bags, transposed: _Bags) -> Tensor:
        ctx.bags = transposed, bags
        return bags(values)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Sum.apply(gradient, *ctx.bags), None, None


class Router(nn.Module):
    """The decisions of one hierarchy. It has no parameters, and computes in float32 or wider."""

    branch_of: Tensor

    def __init__(self, hierarchy: Hierarchy) -> None:
        super().__init__()
        leaves = range(len(hierarchy.classes))
        families = sorted(hierarchy.children[len(leaves) :], key=len)
        branch_of = {node: branch for branch, node in enumerate(chain(*families))}
        self.families = list(Counter(map(len, families)).items())  # (size, how many)
        self.members = _Bags([hierarchy.members(node) for node in branch_of])
        self.paths = _Bags([[branch_of[node] for node in hierarchy.path(leaf)[1:]] for leaf in leaves])
        order = torch.tensor([branch_of[node] for node in range(hierarchy.root)])
        self.register_buffer("branch_of", order, persistent=False)

    def forward(self, logits: Tensor, rule: Rule) -> Tensor:
        """Return the log probability of the path to each class, (batch, classes)."""
        if rule == "logsumexp":  # the product along a path telescopes
            return _widen(logits).log_softmax(1)
        return _Sum.apply(self._branches(logits, rule), self.paths, self.members).T

    def nodes(self, logits: Tensor, rule: Rule) -> Tensor:
        """Return the log probability of each node given its parent, (batch, nodes)."""
        return nn.functional.pad(self._branches(logits, rule)[self.branch_of].T, (0, 1))

    def greedy(self, logits: Tensor, rule: Rule) -> Tensor:
        """Return the class reached by taking the likeliest branch at every node, the first in a tie."""

        def passed_over(family: Tensor) -> Tensor:
            return torch.ones_like(family).scatter_(1, family.max(1, keepdim=True).indices, 0)

        return self.paths(self._by_family(self._scores(logits, rule), passed_over)).min(0).indices

    def _branches(self, logits: Tensor, rule: Rule) -> Tensor:
        return self._by_family(self._scores(logits, rule), lambda family: family.log_softmax(1))

    def _scores(self, logits: Tensor, rule: Rule) -> Tensor:
        columns, sizes = _widen(logits).T.contiguous(), self.members.sizes
        if rule == "mean":  # the mean of logits is the logit of the mean weights and bias
            return _Sum.apply(columns, self.members, self.paths) / sizes[:, None]
        # Each node is shifted by its own largest logit, so that unlikely branches do not underflow.
        largest, owner = self.members(columns, "max"), torch.repeat_interleave(sizes)
        terms = (columns[self.members.rows] - largest[owner]).exp()
        return torch.zeros_like(largest).index_add(0, owner, terms).log() + largest

    def _by_family(self, scores: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
        """Apply `function` to blocks of shape (families, siblings, batch)."""
        if len(self.families) == 1:  # saves two copies
            return function(scores.unflatten(0, (-1, self.families[0][0]))).flatten(0, 1)
        blocks = scores.split([size * count for size, count in self.families])
        return torch.cat(
            [
                function(block.unflatten(0, (count, size))).flatten(0, 1)
                for block, (size, count) in zip(blocks, self.families, strict=True)
            ]
        )


def _widen(logits: Tensor) -> Tensor:
    return logits.to(torch.promote_types(logits.dtype, torch.float32))
