"""Asking SLURM about the job that this process runs in, and requeueing it."""

import os
import re
import subprocess
from dataclasses import dataclass
from typing import Self


def shown_by_scontrol(*arguments: str) -> dict[str, str]:
    """The fields of `scontrol show`."""
    output = subprocess.run(["scontrol", "show", *arguments], capture_output=True, text=True).stdout
    return dict(reversed(re.findall(r"(\w+)=(\S*)", output)))


def restarts() -> int:
    """How often this job had been requeued when it started."""
    return int(os.environ.get("SLURM_RESTART_COUNT", "0"))


@dataclass(frozen=True)
class JobState:
    """What SLURM has done to this job."""

    is_running: bool
    is_preempted: bool
    is_requeued: bool

    @classmethod
    def now(cls) -> Self:
        """Ask the controller. If it does not answer, the job counts as running."""
        fields = shown_by_scontrol("job", os.environ["SLURM_JOB_ID"])
        return cls(
            fields.get("JobState", "RUNNING") == "RUNNING",
            fields.get("PreemptTime", "None") != "None",
            int(fields.get("Restarts", "0")) > restarts(),
        )


def requeue() -> str | None:
    """Put this job back in the queue. Returns SLURM's reason if it refuses."""
    result = subprocess.run(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]], capture_output=True, text=True)
    return (result.stderr.strip() or "no reason was given") if result.returncode else None


def signal_steps() -> None:
    """Send SIGTERM to the job's steps, but not to its script."""
    subprocess.run(["scancel", "--signal=TERM", os.environ["SLURM_JOB_ID"]], capture_output=True, check=False)
