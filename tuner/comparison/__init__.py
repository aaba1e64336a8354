"""Scoring several methods by one protocol, and presenting that as a paper would."""
