"""Fitting the coefficients of a tree's leaves."""
