"""Faster forms of the plain layers and operators. Each is tested against the plain one, and `swap.py` puts them in."""
