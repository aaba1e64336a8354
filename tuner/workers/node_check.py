"""Checking a node before it runs a trial. This file is sent by value, so it runs even where the product is absent."""

import os
import socket
import tempfile
from pathlib import Path


def node_name() -> str:
    """This machine's name, as its cluster knows it."""
    return os.environ.get("SLURMD_NODENAME") or socket.gethostname()


def node_problem(version: str, frame: str, marker: str) -> str | None:
    """`frame` is a file of the data. `marker` is a file that the driver has just written into the sweep folder."""
    where = f"Node {node_name()}"
    try:
        from tuner import __version__
    except ImportError:
        return f"{where} does not have endo-tuner installed."
    if __version__ != version:
        return f"{where} has endo-tuner {__version__}, but the driver has {version}."
    try:
        Path(frame).open("rb").close()
    except OSError as error:
        return f"{where} cannot read the data: {frame}: {error.strerror}. It must have the same path on every node."
    try:
        Path(marker).open("rb").close()
    except OSError:
        return f"{where} does not see the sweep folder {Path(marker).parent}. Put it on a shared file system."
    try:
        tempfile.TemporaryFile(dir=Path(marker).parent).close()
    except OSError as error:
        return f"{where} cannot write to the sweep folder {Path(marker).parent}: {error.strerror}."
    return None
