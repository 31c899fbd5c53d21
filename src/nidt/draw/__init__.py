"""Pictures of trees in matplotlib. Nothing here knows what a model is."""

from nidt.draw.figure import Picture, save
from nidt.draw.layout import Card, Node
from nidt.draw.tree import draw_tree

__all__ = ["Card", "Node", "Picture", "draw_tree", "save"]
