"""Correcting a recording with PyAV, so that a player shows it as it showed the input."""
