"""The only way in: every command is one call to this package. docs/python.md lists the names that are public."""
