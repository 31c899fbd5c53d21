"""Thin scikit-learn shells around `training.pipeline.fit` and the fitted model."""

from nidt.estimators.classifiers import NIDTClassifier, TreeClassifier
from nidt.estimators.loading import load
from nidt.estimators.regressors import NIDTRegressor, TreeRegressor

__all__ = ["NIDTClassifier", "NIDTRegressor", "TreeClassifier", "TreeRegressor", "load"]
