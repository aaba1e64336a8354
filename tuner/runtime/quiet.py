"""Everything that leans on Ray's internals. Each piece has a test that fails if Ray changes under it.

A stock Ray asks cloud metadata addresses who hosts it, aims a socket at a public DNS server to learn its own
address, listens on every interface and writes to the home folder. None of that may happen near patients' images.
"""

import os
import secrets
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tuner.errors import InputError

LOOPBACK = "127.0.0.1"

_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_TRAIN_COUNT_PREEMPTION_AS_FAILURE": "1",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",  # A worker without a share of a GPU must not see one.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Under `uv run`, Ray would copy the working folder to every worker.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "1000000000",
}
_prepared = False


def prepare(own_address: str | None) -> None:
    """Call before Ray is imported. Without an address, Ray stays on loopback and no node can join it."""
    global _prepared
    if "ray" in sys.modules and not _prepared:
        raise InputError("Ray was imported before endo-tuner could make it keep to itself. Import it afterwards.")
    _prepared = True
    os.environ.update(_ENVIRONMENT, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="1" if own_address else "0")
    if own_address is None:
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32))

    import ray
    from ray._private import node, ray_constants, services, utils

    ray_constants.ENABLE_RAY_CLUSTER = own_address is not None
    node.Node.start_api_server = lambda *_, **__: None  # type: ignore[method-assign]
    services.get_node_ip_address = ray.util.get_node_ip_address = lambda address=None: own_address or LOOPBACK
    utils.set_sigterm_handler = lambda sigterm_handler: None


def tame_tune() -> None:
    """Leave signals to us, write no snapshots, and keep every idle worker, since a new one has to compile again."""
    from ray.tune import tune
    from ray.tune.execution import tune_controller
    from ray.tune.utils.object_cache import _ObjectCache

    class KeepAll(_ObjectCache):  # type: ignore[type-arg]
        def cache_object(self, key: Any, obj: Any) -> bool:
            self._cached_objects[key].append(obj)
            self._num_cached_objects += 1
            return True

        def flush_cached_objects(self, force_all: bool = False) -> Iterator[Any]:  # type: ignore[override]
            if force_all:
                yield from super().flush_cached_objects(force_all)

    tune._setup_signal_catching = threading.Event  # type: ignore[assignment]
    tune_controller.TuneController.checkpoint = lambda *_, **__: None  # type: ignore[method-assign]
    tune_controller._ObjectCache = KeepAll  # type: ignore[attr-defined, misc]


def start_node(own_address: str, head: str | None, folder: Path, cpus: int, gpus: int) -> Any:
    """Start a head, or a node that joins `head`. Every port is one that is free."""
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    params = RayParams(
        gcs_address=head,
        node_ip_address=own_address,
        num_cpus=cpus,
        num_gpus=gpus,
        temp_dir=str(folder),
        object_store_memory=OBJECT_STORE_BYTES,
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
        dashboard_agent_listen_port=0,
        min_worker_port=0,
        max_worker_port=0,
    )
    return Node(params, head=head is None, shutdown_at_exit=False, spawn_reaper=False)


OBJECT_STORE_BYTES = 100_000_000
"""Only small messages pass through Ray. Pixels and checkpoints never do."""
