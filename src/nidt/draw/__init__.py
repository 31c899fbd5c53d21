"""Pictures of trees and curves in matplotlib. Nothing here knows what a model is."""

from nidt.draw.charts import Chart, ChartGrid, Scale
from nidt.draw.figure import Picture, save
from nidt.draw.layout import Card, Node
from nidt.draw.tree import draw_tree

__all__ = ["Card", "Chart", "ChartGrid", "Node", "Picture", "Scale", "draw_tree", "save"]
