"""Checking a fitted model against its constraints. Only `text` holds wording; the rest measures."""

from nidt.certify.audit import certify
from nidt.certify.results import Certificate

__all__ = ["Certificate", "certify"]
