"""Recipes and spaces: validated, immutable, read from and written to YAML."""
