"""The throwaway key of a cluster that outcore starts, and how its owner's processes find it.

One self-signed certificate is the authority and every party's identity, so TLS admits just those
who hold its key. While the scheduler runs, both are in a file that only the owner can read:
`outcore-key-PORT-PID-*.pem`, for the scheduler's port and its process.
"""

import logging
import os
import re
import stat
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import dask.config
import psutil
from distributed import Scheduler, SchedulerPlugin, Security

LOOPBACK = "127.0.0.1"
_LOCAL_ADDRESS = re.compile(r"(?:(?:tls|tcp)://)?(?:127\.0\.0\.1|localhost):(\d+)")
_FILE_NAME = re.compile(r"outcore-key-(\d+)-(\d+)-\w+\.pem")


class ClusterKey(NamedTuple):
    """A file that admits its reader to the cluster on a port of this machine."""

    path: Path
    port: int
    process: int

    @property
    def address(self) -> str:
        return f"tls://{LOOPBACK}:{self.port}"

    @property
    def security(self) -> Security:
        """Dask's credentials for a client or a worker."""
        file = str(self.path)
        return Security(
            require_encryption=True,
            tls_ca_file=file,
            tls_client_cert=file,
            tls_client_key=file,
            tls_worker_cert=file,
            tls_worker_key=file,
        )


class KeyFile(SchedulerPlugin):
    """Keeps a scheduler's key on disk for as long as the scheduler runs."""

    name = "outcore-key"
    _path: Path | None = None

    async def start(self, scheduler: Scheduler) -> None:
        _remove_keys_of_dead_processes()
        security: Any = scheduler.security
        prefix = f"outcore-key-{scheduler.port}-{os.getpid()}-"
        try:
            descriptor, name = tempfile.mkstemp(".pem", prefix, _folder())  # its mode is 600
            self._path = Path(name)
            with open(descriptor, "w", encoding="ascii") as file:
                file.write(security.tls_client_cert + security.tls_client_key)
        except OSError as error:  # the cluster has its key in memory, and can do without
            await self.close()
            message = "outcore: no other process can join this cluster: its key was not saved (%s)."
            logging.getLogger("outcore").warning(message, error)

    async def close(self) -> None:
        if self._path:
            self._path.unlink(missing_ok=True)


def key_for(address: str) -> ClusterKey | None:
    """The key of the cluster at `address`, or None unless this user's outcore started it."""
    if local := _LOCAL_ADDRESS.fullmatch(address):
        for key in _own_keys():
            if key.port == int(local[1]) and psutil.pid_exists(key.process):
                return key
    return None


def load_security(connection: dict[str, str]) -> Security | None:
    """The credentials for an address, if we have its key.

    Dask calls this for a `Client` that is given an address and no `security`.
    """
    key = key_for(connection["address"])
    return key.security if key else None


def offer_keys_to_dask() -> None:
    """Let a plain `Client(address)` find the key. A loader that the user has set stays."""
    loader = f"{__name__}.{load_security.__name__}"
    dask.config.update_defaults({"distributed": {"client": {"security-loader": loader}}})


def _folder() -> str:
    """The folder of the key files.

    `/tmp` if it can be: a user's shell, notebook and cron jobs may differ in `TMPDIR`.
    """
    if os.name == "posix" and os.access("/tmp", os.R_OK | os.W_OK | os.X_OK):
        return "/tmp"
    return tempfile.gettempdir()


def _own_keys() -> Iterator[ClusterKey]:
    """The key files that this user owns.

    Anyone can put a file there, and one of theirs would have us trust their cluster.
    """
    for path in Path(_folder()).glob("outcore-key-*.pem"):
        if (name := _FILE_NAME.fullmatch(path.name)) and _is_own_file(path):
            yield ClusterKey(path, int(name[1]), int(name[2]))


def _is_own_file(path: Path) -> bool:
    try:
        status = path.lstat()
    except FileNotFoundError:  # its cluster has just stopped
        return False
    owned = os.name != "posix" or status.st_uid == os.geteuid()
    return owned and stat.S_ISREG(status.st_mode)


def _remove_keys_of_dead_processes() -> None:
    """Remove the key files that killed processes left behind. They open nothing."""
    for key in _own_keys():
        if not psutil.pid_exists(key.process):
            with suppress(OSError):
                key.path.unlink()
