"""Hyperparameter search for endoscopic exposure correction."""

__version__ = "0.1.0"
