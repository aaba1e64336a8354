"""Reading our own records straight from the lines of Optuna's journal, without rebuilding Optuna's trials."""

import json
from pathlib import Path
from typing import Any

from tuner.search.ledger import StoredStudy

_CREATE_STUDY, _SET_STUDY_SYSTEM_ATTR, _CREATE_TRIAL = 0, 3, 4
"""Optuna's codes for its operations. They are part of the stored format."""


def stored_studies(journal: Path) -> dict[str, StoredStudy]:
    """By name. A study's id is its place in the order of creation."""
    studies: dict[str, StoredStudy] = {}
    for record in _records(journal):
        operation = record["op_code"]
        if operation == _CREATE_STUDY:
            studies.setdefault(record["study_name"], StoredStudy({}, []))
        elif operation == _SET_STUDY_SYSTEM_ATTR:
            list(studies.values())[record["study_id"]].events.update(record["system_attr"])
        elif operation == _CREATE_TRIAL:
            list(studies.values())[record["study_id"]].trials.append(record["system_attrs"])
    return studies


def is_whole(line: bytes) -> bool:
    """A driver that was killed may have left its last line torn."""
    try:
        return line.endswith(b"\n") and bool(json.loads(line))
    except ValueError:
        return False


def _records(journal: Path) -> list[dict[str, Any]]:
    *lines, last = (journal.read_bytes() if journal.exists() else b"").splitlines(keepends=True) or [b""]
    lines += [last] if is_whole(last) else []
    return list(json.loads(b"[" + b",".join(lines) + b"]"))
