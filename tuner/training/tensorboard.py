"""A training's epochs as TensorBoard events, which Weights & Biases reads too."""

import secrets
import time
from pathlib import Path

from tuner.training.epoch import Epoch

FOLDER = "tensorboard"


class EventLog:
    """One new file in a run's folder. TensorBoard joins the files of a folder into one curve."""

    def __init__(self, run: Path) -> None:
        # Its `SummaryWriter` would start a thread and a queue for each of a sweep's many short jobs.
        from tensorboardX.event_file_writer import EventsWriter

        run.mkdir(parents=True, exist_ok=True)
        self._writer = EventsWriter(str(run.absolute() / "events"), f".{secrets.token_hex(3)}")

    def write(self, epoch: Epoch) -> None:
        """Add an epoch's scores and losses, and let readers see them."""
        from tensorboardX.proto.event_pb2 import Event
        from tensorboardX.proto.summary_pb2 import Summary

        scalars = {f"validation/{name}": value for name, value in epoch.validation.items()}
        scalars |= {f"loss/{name}": value for name, value in {"total": epoch.loss, **epoch.terms}.items()}
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        self._writer.write_event(Event(wall_time=time.time(), step=epoch.epoch, summary=Summary(value=values)))
        self._writer.flush()

    def close(self) -> None:
        """Close the file."""
        self._writer.close()
