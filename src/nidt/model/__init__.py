"""Fitted, immutable arrays and the one prediction path, written against the Array API."""
