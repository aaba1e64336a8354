"""One Ray node of a cluster, started quietly, and ended without touching anything else of the user's."""

import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tuner.system.errors import InputError
from tuner.workers import ray_internals
from tuner.workers.janitor import session_folder

_POLL_SECONDS = 2
_SILENCES = 4


def own_address_towards(address: str) -> str:
    """This machine's address on the route to a cluster's head, which is thereby shown to be listening."""
    host, _, port = address.rpartition(":")
    if not host or not port.isdigit() or "://" in address:
        raise InputError(f"--address should be HOST:PORT of the Ray head, such as 10.0.0.1:6379, but it is {address}.")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), timeout=5) as probe:
            return str(probe.getsockname()[0])
    except (OSError, OverflowError) as error:
        raise InputError(f"No Ray head answers at {address}: {getattr(error, 'strerror', None) or error}.") from None


def head_answers(address: str) -> bool:
    """Whether something listens at a head's address."""
    try:
        return bool(own_address_towards(address))
    except InputError:
        return False


@contextmanager
def running_node(own_address: str, head: str | None, cpus: int, gpus: int) -> Iterator[Any]:
    """A head, or a node that joins `head`. The token is named by the environment."""
    ray_internals.prepare(own_address)
    ray_internals.require_token()
    with session_folder() as folder:
        yield ray_internals.start_node(own_address, head, folder, cpus, gpus)


def serve(own_address: str | None, head: str | None, cpus: int, gpus: int, on_ready: Callable[[str], None]) -> None:
    """Run a node until it is signalled or its head has gone. `on_ready` gets the head's address."""
    own_address = own_address or (own_address_towards(head) if head else ray_internals.LOOPBACK)
    with running_node(own_address, head, cpus, gpus) as node:
        on_ready(node.gcs_address)
        silences = 0
        while silences < _SILENCES and not node.dead_processes():
            time.sleep(_POLL_SECONDS)
            silences = 0 if head_answers(node.gcs_address) else silences + 1
