"""The sweep folder, and everything that is derived from its journal."""
