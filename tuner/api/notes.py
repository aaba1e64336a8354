"""Where remarks for the user go."""

import logging
from collections.abc import Callable

OnNote = Callable[[str], None]


def log_note(note: str) -> None:
    """In Python, notes are warnings of the `endo-tuner` logger."""
    logging.getLogger("endo-tuner").warning(note)
