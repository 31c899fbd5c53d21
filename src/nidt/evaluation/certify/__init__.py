"""Checking a fitted model against its constraints. Only `text` holds wording; the rest measures."""

from nidt.evaluation.certify.audit import certify
from nidt.evaluation.certify.certificate import Certificate

__all__ = ["Certificate", "certify"]
