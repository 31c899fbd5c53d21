"""Changing a fitted page by hand: as a scorecard, or in a workbook."""
