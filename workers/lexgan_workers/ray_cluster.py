"""Connects to a Ray cluster, or starts an isolated local one. Nothing else may call `ray.init`."""

import logging
import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import psutil
import ray
from ray._private import ray_constants
from ray._private import utils as ray_utils

from lexgan.errors import LexganError
from lexgan_workers import ray_reaper
from lexgan_workers.signals import defer_stop_signals

OBJECT_STORE_BYTES = 256 * 2**20
# A Unix socket path is limited to 107 bytes, of which the private directory and Ray add up to 79.
MAX_TEMPORARY_PATH_LENGTH = 28
BOOTSTRAP_CONFIG_FILE = "ray_bootstrap_config.yaml"


def get_ray_address() -> str | None:
    """Return the address of an existing cluster from `RAY_ADDRESS`, or None if it is unset or empty."""
    return os.environ.get("RAY_ADDRESS") or None


@contextmanager
def connect_to_ray(cpu_count: int, log_to_driver: bool = True) -> Iterator[None]:
    """Connect to the cluster at `RAY_ADDRESS`, or run a local Ray with `cpu_count` logical CPUs.

    A local Ray listens on loopback, queries no cloud metadata service and reports no usage.
    `log_to_driver` forwards the workers' output to this process.
    """
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    _disable_ray_sigterm_handler()
    with ExitStack() as exit_stack:
        try:
            if address := get_ray_address():
                ray.init(address, log_to_driver=log_to_driver, logging_level=logging.ERROR)
                # Reinstall the Python handler over Ray's native one, which prints a stack trace.
                signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM))
            else:
                # An interrupted start leaves Ray's agent processes running.
                with defer_stop_signals():
                    _start_local_ray(cpu_count, log_to_driver, exit_stack)
            yield
        finally:
            ray.shutdown()


@contextmanager
def isolate_local_ray(private_home: Path) -> Iterator[None]:
    """Set the environment that keeps a local Ray on loopback and stops its outbound requests.

    Every local Ray must be started inside this context, where `HOME` is the empty directory `private_home`.

    Raises:
        LexganError: Ray was imported before `lexgan_workers`, which configures it for loopback.
    """
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if ray_constants.ENABLE_RAY_CLUSTER:
        raise LexganError("Ray would listen beyond loopback: import lexgan_workers before ray")
    user_home = Path.home()
    _populate_home_directory(private_home, user_home)
    os.environ.setdefault("HF_HOME", str(user_home / ".cache" / "huggingface"))
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    # Ray's own processes call deprecated Ray functions, and would print warnings on every start.
    os.environ.setdefault("PYTHONWARNINGS", "ignore::DeprecationWarning")
    # By default, training workers communicate on the address that the host name resolves to.
    loopback_interface = "lo0" if sys.platform == "darwin" else "lo"
    os.environ.setdefault("GLOO_SOCKET_IFNAME", loopback_interface)
    os.environ.setdefault("NCCL_SOCKET_IFNAME", loopback_interface)
    # By default, Ray's workers have so low a scheduling priority that any other process starves them.
    os.environ.setdefault("RAY_worker_niceness", "0")
    os.environ["HOME"] = str(private_home)
    try:
        yield
    finally:
        os.environ["HOME"] = str(user_home)


def _disable_ray_sigterm_handler() -> None:
    """Stop `ray.init` from installing its SIGTERM handler, which exits before a graceful shutdown."""
    # The function is private. If Ray renamed it, the assignment alone would silently have no effect.
    assert hasattr(ray_utils, "set_sigterm_handler"), (
        f"Ray {ray.__version__} has no ray._private.utils.set_sigterm_handler"
    )
    ray_utils.set_sigterm_handler = lambda sigterm_handler: None


def _start_local_ray(cpu_count: int, log_to_driver: bool, exit_stack: ExitStack) -> None:
    """Start Ray in a private directory, with a reaper that cleans up even if this process is killed."""
    parent_directory = gettempdir() if len(gettempdir()) <= MAX_TEMPORARY_PATH_LENGTH else "/tmp"
    private_directory = exit_stack.enter_context(
        TemporaryDirectory(prefix="ray-", dir=parent_directory, ignore_cleanup_errors=True)
    )
    earlier_children = set(psutil.Process().children())
    with isolate_local_ray(Path(private_directory)):
        ray.init(
            "local",
            num_cpus=cpu_count,
            object_store_memory=OBJECT_STORE_BYTES,
            include_dashboard=False,
            log_to_driver=log_to_driver,
            logging_level=logging.ERROR,
            # Ray makes this directory world-writable, so it must be inside the private one.
            _temp_dir=f"{private_directory}/r",
        )
    ray_process_ids = [str(child.pid) for child in set(psutil.Process().children()) - earlier_children]
    reaper_command = [sys.executable, "-m", ray_reaper.__name__, private_directory, *ray_process_ids]
    exit_stack.enter_context(subprocess.Popen(reaper_command, stdin=subprocess.PIPE, start_new_session=True))


def _populate_home_directory(private_home: Path, user_home: Path) -> None:
    """Write an empty bootstrap config to `private_home`, and symlink the dotfiles of `user_home` there.

    Ray queries the cloud metadata services unless its home directory has a bootstrap config.
    """
    (private_home / BOOTSTRAP_CONFIG_FILE).write_text("{}")
    for dotfile_path in user_home.glob(".*"):
        (private_home / dotfile_path.name).symlink_to(dotfile_path)
