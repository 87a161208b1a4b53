"""A cluster that outcore starts admits its owner, and nobody else."""

import os
import socket
import ssl
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import urlopen

import dask.array
import dask.config
import numpy as np
import psutil
import pytest
from distributed import Client, Security, Worker
from distributed.core import rpc

from outcore import clusters, flows
from outcore.chunked import InputError
from outcore.clusters.launch import _keys

ROUTES = "distributed.scheduler.http.routes"


@contextmanager
def with_processes(device):
    """With Dask's REST API asked for, which outcore must not heed."""
    routes = [*dask.config.get(ROUTES), "distributed.http.scheduler.api"]
    with dask.config.set({ROUTES: routes}):
        client = clusters.connect(device=device, workers=2 if device == "cpu" else 1)
    key = Path(client.security.tls_ca_file)
    with client:
        yield client
    assert not key.exists()


@pytest.fixture(scope="module")
def client(device):
    with with_processes(device) as client:
        yield client


def addresses(client):
    """Those of the scheduler, the workers and the nannies."""
    workers = client.cluster.scheduler.workers.values()
    found = [client.scheduler.address, *(w.address for w in workers), *(w.nanny for w in workers)]
    assert len(found) >= 3 and all(each.startswith("tls://127.0.0.1:") for each in found)
    return found


def identity(client, address, **connection):
    async def ask():
        async with rpc(address, timeout=10, connection_args=connection) as server:
            return await server.identity()

    return client.sync(ask)


def first_byte(address, context):
    """A Dask server speaks first to those that it admits."""
    host, port = address.removeprefix("tls://").split(":")
    with socket.create_connection((host, int(port)), timeout=30) as plain:
        try:
            with context.wrap_socket(plain) as secure:
                return secure.recv(1)
        except (ssl.SSLError, ConnectionError):
            return b""


def status_of(client, path):
    port = client.cluster.scheduler.http_server.port
    try:
        with urlopen(f"http://127.0.0.1:{port}/{path}") as reply:
            return reply.status
    except HTTPError as error:
        return error.code


def test_every_server_admits_the_key_and_no_other(client):
    owner = client.security.get_connection_args("client")
    no_key = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    another_key = Security.temporary().get_connection_args("client")["ssl_context"]
    for stranger in (no_key, another_key):  # each would accept any server, so a refusal is ours
        stranger.check_hostname, stranger.verify_mode = False, ssl.CERT_NONE
    for address in addresses(client):
        assert identity(client, address, **owner)["type"]
        assert first_byte(address, owner["ssl_context"])
        assert not first_byte(address, no_key)
        assert not first_byte(address, another_key)


@pytest.mark.parametrize("scheme", ["tcp", "tls"])
def test_a_client_with_no_key_or_another_is_refused(client, scheme):
    security = Security.temporary() if scheme == "tls" else Security()
    address = client.scheduler.address.replace("tls", scheme)
    with pytest.raises(OSError):
        Client(address, security=security, timeout=0.3, set_as_default=False)


def test_the_key_is_in_a_private_file_and_nowhere_else(client):
    key = Path(client.security.tls_ca_file)
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    secret = client.cluster.security.tls_client_key.splitlines()[2]
    assert secret in key.read_text()
    for pid in [os.getpid(), *client.run(os.getpid).values()]:
        process = psutil.Process(pid)
        assert secret not in str([process.cmdline(), process.environ()])
    assert secret not in str([dask.config.config, os.environ])


def test_the_owners_dask_code_works_beside_it(client, device):
    address = client.scheduler.address
    assert dask.array.arange(10, chunks=5).sum().compute() == 45
    with Client(address, set_as_default=False) as plain:
        assert plain.submit(abs, -1).result() == 1
    with clusters.connect(address.replace("tls", "tcp")) as joined:
        assert joined.scheduler.address == address
    samples = np.random.default_rng(0).normal(size=(50, 3))
    result = flows.cov(samples, cluster=address, device=device)
    np.testing.assert_allclose(result.to_numpy(), np.cov(samples.T))


def test_the_owners_other_process_needs_only_the_address(client, tmp_path):
    script = """
import sys
from distributed import Client, Security
address, key = sys.argv[1:]
with Client(address, security=Security(tls_ca_file=key, tls_client_cert=key)) as client:
    print(client.submit(abs, -1).result())
from outcore import flows
with Client(address) as client:
    print(client.submit(abs, -2).result())
"""
    words = [sys.executable, "-c", script, client.scheduler.address, client.security.tls_ca_file]
    settings = os.environ | {"TMPDIR": str(tmp_path), "HOME": str(tmp_path)}
    run = subprocess.run(words, capture_output=True, text=True, env=settings)
    assert run.stdout.split() == ["1", "2"], run.stderr


def test_a_worker_joins_with_the_key_file(client):
    key = client.security.tls_ca_file
    security = Security(tls_ca_file=key, tls_worker_cert=key, tls_worker_key=key)  # as the flags do

    async def visit():
        place = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        async with Worker(client.scheduler.address, security=security, **place) as worker:
            return worker.address, list(client.cluster.scheduler.workers)

    address, members = client.sync(visit)
    assert address.startswith("tls://") and address in members


def test_another_users_key_file_is_not_used(client, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda user=os.geteuid(): user + 1)  # noqa: B008
    with pytest.raises(InputError, match=r"no key for tls://.* only its own user"):
        clusters.connect(client.scheduler.address)


def test_the_key_of_a_killed_process_is_ignored_and_then_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(_keys, "_folder", lambda: str(tmp_path))
    with subprocess.Popen([sys.executable, "-c", ""]) as dead:
        pass
    live = tmp_path / f"outcore-key-2-{os.getpid()}-a.pem"
    for file in (live, tmp_path / f"outcore-key-1-{dead.pid}-a.pem"):
        file.touch()
    assert _keys.key_for("tls://127.0.0.1:1") is None
    assert _keys.key_for("tls://127.0.0.1:2").path == live
    assert _keys.key_for("tls://elsewhere:2") is None
    _keys._remove_keys_of_dead_processes()
    assert list(tmp_path.iterdir()) == [live]


def assert_read_only(client):
    plugins = set(client.cluster.scheduler.plugins)
    for path in ("outcore", "outcore.json", "health", "info/main/workers.html"):
        assert status_of(client, path) == 200
    for path in ("hardware", "hardware/ws", "eventstream"):
        assert status_of(client, path) == 403
    with socket.create_server(("127.0.0.1", 0)) as bystander:
        port = bystander.getsockname()[1]
        for path in ("api/v1", "api/v1/retire_workers", f"proxy/{port}/127.0.0.1/"):
            assert status_of(client, path) == 404
        assert status_of(client, f"info/logs/{quote(f'tcp://127.0.0.1:{port}', '')}.html") == 403
        bystander.setblocking(False)
        with pytest.raises(BlockingIOError):
            bystander.accept()
    assert set(client.cluster.scheduler.plugins) == plugins


def test_the_dashboard_only_shows_things(client):
    assert_read_only(client)


def test_a_cluster_inside_the_process_has_no_port_for_tasks_and_needs_no_key(monkeypatch):
    monkeypatch.setattr(Security, "temporary", None)
    with clusters.connect(device="cpu") as client:
        assert client.scheduler.address.startswith("inproc://")
        assert_read_only(client)
