"""Telling a data set's files from others. It loads no library, since every command with an output asks."""

import re
from pathlib import Path

from tuner.data.names import role_named

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"})
WRITTEN_VIDEO_SUFFIXES = frozenset(
    {".mp4", ".mov", ".mkv", ".avi", ".webm", ".m4v", ".mpg", ".mpeg", ".wmv", ".ts", ".mts", ".m2ts"}
)
VIDEO_SUFFIXES = WRITTEN_VIDEO_SUFFIXES | {".dv", ".mxf", ".vob"}
MANIFEST_HEADER = re.compile(r"(?im)^(?=.*\binput\b)(?=.*\btarget\b).*?([,;\t|]).*$")
"""The first group is the delimiter."""
FIGURE_MARK = "endo-tuner compare"
"""Stands in the header of a figure, which unlike a frame may be written again."""


def is_data_file(path: Path) -> bool:
    """Whether a file exists and is a frame, a recording or a manifest."""
    if not path.is_file():
        return False
    if path.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES:
        with path.open("rb") as image:
            return FIGURE_MARK.encode() not in image.read(1024)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        header = MANIFEST_HEADER.search(file.read(4096))
    return header is not None and {"input", "target"} <= {
        cell.strip(' "').lower() for cell in header[0].split(header[1])
    }


def is_side_of_pairs(folder: Path) -> bool:
    """Whether a folder is named as one that holds inputs or targets, and lies in or beside its counterpart."""
    for side in (folder, *folder.parents):
        if role := role_named(side.name):
            return side.is_dir() and any(role_named(p.name) not in (None, role) for p in side.parent.iterdir())
    return False
