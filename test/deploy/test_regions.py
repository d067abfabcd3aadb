"""two-regions.cfg. HAProxy sees only /health, so lone nodes stand for regions that cannot meet."""

import contextlib
import secrets
import socket

import pytest
from lab import DEPLOY, PATIENCE, Client, eventually, run

ENV = {"RAFTBUS_KEY": secrets.token_urlsafe(32), "RAFTBUS_CLUSTER_SECRET": secrets.token_urlsafe(32)}


def test_clients_follow_a_promotion_and_never_go_back(lab):
    hosts = {name: lab.host(name) for name in ["n1", "r1"]}

    def serve(name, *flags):
        flags = ["--name", name, "--data", lab.folder / name, "--listen=:5671", "--allow-plaintext", *flags]
        return lab.spawn(name, "raftbus", "serve", *flags, host=hosts[name], env=ENV)

    def reaches(name):
        assert client.status()["node"] == name

    serve("n1")
    replica = serve("r1", "--replica", "--join=127.0.0.1:7673", "--data", lab.folder / "replica")
    config = DEPLOY / "haproxy/two-regions.cfg"
    run("haproxy", "-c", "-f", config)
    lab.spawn("haproxy", "haproxy", "-db", "-f", config, host=lab.host("bus"))
    client = Client("bus:5671", ENV["RAFTBUS_KEY"], plain=True)
    lab.wait_for_log("haproxy", "secondary/r1 is DOWN")
    eventually(lambda: reaches("n1"))
    lingering = socket.create_connection(("bus", 5671), timeout=PATIENCE)
    lingering.sendall(b"GET /health HTTP/1.1\r\nHost: bus\r\n\r\n")
    assert b" 200 " in lingering.recv(4096)

    replica.kill()
    replica.wait()
    promoted = serve("r1")
    eventually(lambda: reaches("r1"))
    with lingering, contextlib.suppress(ConnectionResetError):
        while lingering.recv(4096):
            pass

    failures = lab.log("haproxy").count("backend secondary has no server")
    promoted.kill()

    def seen_down():
        assert lab.log("haproxy").count("backend secondary has no server") > failures

    eventually(seen_down)
    client("health --node n1:5671")
    with pytest.raises(AssertionError, match="bus:5671"):
        client("health")
