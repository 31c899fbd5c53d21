"""Thin scikit-learn shells around `training.pipeline.fit` and the fitted model."""

from nidt.estimators.base import load
from nidt.estimators.regressors import NIDTRegressor, TreeRegressor

__all__ = ["NIDTRegressor", "TreeRegressor", "load"]
