"""Checking that the constraints can all hold, and fitting the leaves to them."""
