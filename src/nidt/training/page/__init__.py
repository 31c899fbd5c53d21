"""Fitting a page: curves, composites and a tree within a budget of numbers."""
