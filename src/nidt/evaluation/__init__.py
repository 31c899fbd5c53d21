"""Measuring a fitted model on rows: its scores, and the certificate of its constraints."""
