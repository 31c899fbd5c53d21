"""New amounts for a page whose structure stays as it is."""

from nidt.training.refit.pipeline import refit

__all__ = ["refit"]
