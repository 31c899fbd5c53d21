"""Users' tables, and the one reading of their values."""
