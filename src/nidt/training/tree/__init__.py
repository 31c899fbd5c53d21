"""Choosing a tree's splits."""
