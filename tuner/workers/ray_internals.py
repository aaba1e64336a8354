"""Everything that leans on Ray's internals. A name that has gone stops the sweep, and is never passed over.

A stock Ray asks cloud metadata addresses who hosts it, aims a socket at a public DNS server to learn its own
address, listens on every interface and writes to the home folder. None of that may happen near patients' images.
"""

import logging
import os
import secrets
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from tuner.system.errors import InputError
from tuner.system.internals import private, replace_private

PACKAGE_HOME = str(Path(__file__).parents[2])
LOOPBACK = "127.0.0.1"
OBJECT_STORE_BYTES = 100_000_000
"""Only small messages pass through Ray. Pixels and checkpoints never do."""

_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray's own processes then never look for their address. They are told it, on a cluster too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # It takes SIGTERM for a crash, and aborts 3 seconds later.
    "RAY_TRAIN_COUNT_PREEMPTION_AS_FAILURE": "1",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",  # A worker without a share of a GPU must not see one.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Under `uv run`, Ray would copy the working folder to every worker.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "1000000000",
}
_NO_TOKEN = "Ray needs a token. Set RAY_AUTH_TOKEN_PATH to a private file that holds the cluster's."
_prepared = False


def prepare(own_address: str | None) -> None:
    """Call before Ray is imported. Without an address, Ray stays on loopback and no node can join it."""
    global _prepared
    if "ray" in sys.modules and not _prepared:
        raise InputError("Ray was imported before endo-tuner could make it keep to itself. Import it afterwards.")
    _prepared = True
    os.environ.update(_ENVIRONMENT)
    if amd_gpus := os.environ.get("ROCR_VISIBLE_DEVICES"):  # SLURM sets this alone, which Ray refuses.
        os.environ.setdefault("HIP_VISIBLE_DEVICES", ",".join(map(str, range(amd_gpus.count(",") + 1))))
    if own_address is None:
        os.environ.update(
            RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32)
        )
    elif _has_token():
        os.environ.setdefault("RAY_AUTH_MODE", "token")
    elif os.environ.get("RAY_AUTH_TOKEN_PATH") or os.environ.setdefault("RAY_AUTH_MODE", "disabled") == "token":
        raise InputError(_NO_TOKEN)  # Ray would abort, with a native stack trace.

    import ray
    from ray._private import node, services, utils

    _reload_token()
    replace_private(node.Node, "start_api_server", lambda *_, **__: None)
    for owner in (services, ray.util):
        replace_private(owner, "get_node_ip_address", lambda address=None: own_address or LOOPBACK)
    # Ray would show the command line to the whole cluster, and fails on a path that is not UTF-8.
    replace_private(utils, "get_entrypoint_name", lambda: "endo-tuner")
    replace_private(utils, "set_sigterm_handler", lambda sigterm_handler: None)


@contextmanager
def passing_token() -> Iterator[None]:
    """Forget afterwards the token that `prepare` chose, so that the next Ray of this process can have another."""
    before = {name: os.environ.get(name) for name in ("RAY_AUTH_MODE", "RAY_AUTH_TOKEN")}
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})


def _reload_token() -> None:
    """Ray's native code reads the mode and the token once."""
    from ray import _raylet

    private(_raylet, "Config").initialize("")
    private(_raylet, "AuthenticationTokenLoader").instance().reset_cache()


def start_private_ray(folder: Path, cpus: int, gpus: int) -> None:
    """Start a Ray of this process's own, whose files lie in `folder`."""
    import ray

    ray.init(
        "local",
        num_cpus=cpus,
        num_gpus=gpus,
        object_store_memory=OBJECT_STORE_BYTES,
        include_dashboard=False,
        log_to_driver=False,
        logging_level=logging.WARNING,
        job_config=_job_config(),
        _temp_dir=str(folder),
    )


def connect_to_cluster(head: str, own_address: str) -> None:
    """Become a driver of a running cluster, through its node on this machine."""
    import ray

    ray.init(
        head, log_to_driver=False, logging_level=logging.WARNING, job_config=_job_config(), _node_ip_address=own_address
    )


def _job_config() -> Any:
    """Ray would put the working folder first on its workers' path, where a user's `tuner.py` or `random.py` may lie."""
    from ray.job_config import JobConfig

    class OwnPath(JobConfig):
        def _serialize(self) -> Any:
            self._py_driver_sys_path = [] if Path(PACKAGE_HOME).name.endswith("-packages") else [PACKAGE_HOME]
            return super()._serialize()

    for used in ("_serialize", "_py_driver_sys_path"):
        private(JobConfig(), used)
    return OwnPath()


def tame_tune() -> None:
    """Leave signals to us, write no snapshots, and keep every idle worker, since a new one has to compile again."""
    from ray.tune import tune
    from ray.tune.execution import tune_controller
    from ray.tune.utils.object_cache import _ObjectCache

    class KeepAll(_ObjectCache):
        def cache_object(self, key: Any, obj: Any) -> bool:
            self._cached_objects[key].append(obj)
            self._num_cached_objects += 1
            return True

        def flush_cached_objects(self, force_all: bool = False) -> Iterator[Any]:  # type: ignore[override]
            if force_all:
                yield from super().flush_cached_objects(force_all)

    for overridden in ("cache_object", "flush_cached_objects"):
        private(_ObjectCache, overridden)
    replace_private(tune, "_setup_signal_catching", threading.Event)
    replace_private(tune_controller.TuneController, "checkpoint", lambda *_, **__: None)
    replace_private(tune_controller, "_ObjectCache", KeepAll)


def _has_token() -> bool:
    path = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token")
    return bool(os.environ.get("RAY_AUTH_TOKEN")) or (path.is_file() and path.stat().st_size > 0)


def require_token() -> None:
    """Whoever can reach a Ray node without a token can run code on it."""
    if os.environ["RAY_AUTH_MODE"] != "token":
        raise InputError(_NO_TOKEN)


def local_node_of(head: str) -> str:
    """The address of the cluster's node on this machine. Ray's driver cannot run without one."""
    import ray
    from ray._raylet import GcsClient  # type: ignore[attr-defined]

    try:
        nodes = GcsClient(address=head).get_all_node_info(timeout=10).values()
    except (ray.exceptions.RayError, RuntimeError) as error:
        reason = str(error).splitlines()[0][:200]
        raise InputError(
            f"The cluster at {head} refused us: {reason} Is RAY_AUTH_TOKEN_PATH set to its token?"
        ) from None
    for node in nodes:
        if node.state == node.ALIVE and Path(node.raylet_socket_name).exists() and _is_own(node.node_manager_address):
            return str(node.node_manager_address)
    raise InputError(f"This machine is not a node of the cluster at {head}. Run the command on its head, or on a node.")


def _is_own(ip: str) -> bool:
    return ip.startswith("127.") or any(a.address == ip for each in psutil.net_if_addrs().values() for a in each)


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
        include_log_monitor=False,  # type: ignore[arg-type]
        no_monitor=True,
        dashboard_agent_listen_port=0,
        min_worker_port=0,
        max_worker_port=0,
    )
    return Node(params, head=head is None, shutdown_at_exit=False, spawn_reaper=False)
