"""The manifests against the API's schema, and their pods' own arguments, DNS names and probes."""

import re
import secrets
import signal
import urllib.request

import kubernetes_validate
import yaml
from lab import DEPLOY, PATIENCE, Client, Container, eventually, run

FOLDER = DEPLOY / "kubernetes"
NAMESPACE = "shop"
RESOLVER = f"search {NAMESPACE}.svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5\n"
FILES = yaml.safe_load((FOLDER / "kustomization.yaml").read_text())["resources"]
OBJECTS = {(o["kind"], o["metadata"]["name"]): o for file in FILES for o in yaml.safe_load_all((FOLDER / file).read_text())}
SET = OBJECTS["StatefulSet", "raftbus"]["spec"]
SPEC = SET["template"]["spec"]["containers"][0]
PRE_STOP = SPEC["lifecycle"]["preStop"]["exec"]["command"]
SECRET = {"key": secrets.token_urlsafe(32), "cluster-secret": secrets.token_urlsafe(32)}
PORTS = {port["name"]: port["containerPort"] for port in SPEC["ports"]}


def test_schema():
    for manifest in OBJECTS.values():
        kubernetes_validate.validate(manifest, "1.32", strict=True)


def test_selectors_and_ports_lead_to_the_pods():
    labels = SET["template"]["metadata"]["labels"]
    assert OBJECTS["PodDisruptionBudget", "raftbus"]["spec"]["selector"]["matchLabels"] == labels
    nodes, clients = OBJECTS["Service", SET["serviceName"]]["spec"], OBJECTS["Service", "raftbus"]["spec"]
    assert nodes["selector"] == clients["selector"] == labels
    assert nodes["publishNotReadyAddresses"] and SET["podManagementPolicy"] == "Parallel"
    assert {port["port"]: PORTS[port["targetPort"]] for port in clients["ports"]} == {5671: 5671, 443: 5671}
    assert "Secret" not in [kind for kind, _ in OBJECTS]


def test_a_pod_keeps_its_release_and_a_failed_probe_does_not_wait_for_the_quorum():
    image = yaml.safe_load((FOLDER / "kustomization.yaml").read_text())["images"][0]
    assert re.fullmatch(r"\d+\.\d+\.\d+", image["newTag"])
    assert SET["template"]["spec"]["terminationGracePeriodSeconds"] >= 3600
    assert all(SPEC[kind]["terminationGracePeriodSeconds"] <= 60 for kind in ["startupProbe", "livenessProbe"])


def dns_name(pod):
    return f"{pod.name}.{SET['serviceName']}.{NAMESPACE}.svc.cluster.local"


def start(lab, pod):
    """Starts a pod on a new address. The service's name leads to the pod that was started last."""
    fields = {"metadata.name": pod.name, "metadata.namespace": NAMESPACE}

    def resolve(source):
        return fields[source["fieldRef"]["fieldPath"]] if "fieldRef" in source else SECRET[source["secretKeyRef"]["key"]]

    env = {v["name"]: v.get("value") or resolve(v["valueFrom"]) for v in SPEC["env"]}
    args = [re.sub(r"\$\((\w+)\)", lambda match: env[match[1]], arg) for arg in SPEC["args"]]
    pod.start(lab.host(dns_name(pod), f"raftbus.{NAMESPACE}.svc.cluster.local"), args, env)


def probe(pod):
    for kind in ["startupProbe", "livenessProbe", "readinessProbe"]:
        get = SPEC[kind]["httpGet"]
        try:
            urllib.request.urlopen(f"http://{dns_name(pod)}:{PORTS[get['port']]}{get['path']}", timeout=PATIENCE).close()
        except OSError as error:
            raise AssertionError(f"{kind} of {pod.name}") from error


def as_root(container, *args):
    """Runs a command on a stopped container's files, and checks that the image's user is left with them all."""
    result = run("chroot", container.root, "/raftbus", *args, env=container.env, check=False)
    assert run("find", container.root / "var/lib/raftbus", "-user", "root").stdout == ""
    return result


def test_pods_form_a_cluster_and_survive_new_addresses(lab):
    folder = next(mount["mountPath"] for mount in SPEC["volumeMounts"] if mount["name"] == "secrets")
    pods = [Container(lab, f"raftbus-{i}", "server", RESOLVER) for i in range(SET["replicas"])]
    for pod in pods:
        for name, value in SECRET.items():
            pod.mount(f"{folder}/{name}", value)
        start(lab, pod)
    for pod in pods:
        eventually(lambda: probe(pod))

    client = Client(f"raftbus.{NAMESPACE}.svc.cluster.local", SECRET["key"])
    client.trust(pods[0])
    client("queue create orders")
    client.run_python_example()
    client("send orders kept")

    # A rolling update begins with the last pod, although the first is down.
    pods[0].stop(signal.SIGKILL)
    hook = pods[2].launch("hook", *PRE_STOP)
    lab.wait_for_log("hook", "raftbus-0 is down")
    pods[1].execute("/raftbus", "send", "orders", "meanwhile")
    assert hook.poll() is None
    start(lab, pods[0])
    assert hook.wait(PATIENCE) == 0
    assert pods[2].stop(signal.SIGTERM) == 0
    start(lab, pods[2])
    client.leader_of(3)

    # Deleting the whole set waits for nobody. Then every pod returns on another address.
    for hook in [pod.launch("hook", *PRE_STOP) for pod in pods]:
        assert hook.wait(PATIENCE) == 0
    for pod in pods:
        pod.stop(signal.SIGKILL)
    for pod in pods:
        start(lab, pod)
    client.leader_of(3)
    assert "kept" in client("receive orders")

    for pod in pods:
        pod.stop(signal.SIGKILL)
    assert as_root(pods[0], "node", "recover", "--yes").returncode == 0
    start(lab, pods[0])
    eventually(lambda: probe(pods[0]))


def test_root_restores_into_the_image_and_its_user_serves(lab):
    env = {"RAFTBUS_KEY": secrets.token_urlsafe(32), "RAFTBUS_EXPECT": "1", "RAFTBUS_ALLOW_NETWORK": "10.88.0.0/24"}
    node, host = Container(lab, "node", "server"), lab.host()

    def serve():
        node.start(host, env=env)
        eventually(lambda: node.execute("/raftbus", "health"))

    serve()
    for command in ["queue create orders", "send orders kept", "backup /tmp/bus.backup"]:
        node.execute("/raftbus", *command.split())
    node.stop(signal.SIGKILL)
    run("rm", "-r", f"{node.root}{node.env['RAFTBUS_DATA']}")

    into_the_volume = as_root(node, "restore", "/tmp/bus.backup", "--data", "/var/lib/raftbus")
    assert into_the_volume.returncode == 2 and "RAFTBUS_DATA" in into_the_volume.stderr
    assert as_root(node, "restore", "/tmp/bus.backup").returncode == 0
    serve()
    assert "kept" in node.execute("/raftbus", "peek", "orders").stdout
