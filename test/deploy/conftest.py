import os

import pytest
from lab import GATEWAY, Lab, run


@pytest.fixture(scope="session", autouse=True)
def network(tmp_path_factory):
    assert os.getpid() == 1, "these tests change the network and the mounts: start them with test/deploy/run"
    os.umask(0o022)
    resolver = tmp_path_factory.mktemp("etc") / "resolv.conf"
    resolver.write_text(f"nameserver {GATEWAY}\n")
    run("mount", "--bind", resolver, "/etc/resolv.conf")
    run("sh", "-ec", f"""
        mount -t tmpfs run /run
        ip link set dev lo up
        ip link add name lan address 02:00:00:00:00:01 type bridge
        ip address add {GATEWAY}/24 dev lan
        ip link set dev lan up""")


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()
