"""Folders become pairs, and pairs become an Arrow store of decoded pixels."""
