"""The manifests against the API's schema, and their pods' own arguments, DNS names and probes."""

import re
import secrets
import signal
import urllib.request

import kubernetes_validate
import yaml
from lab import DEPLOY, PATIENCE, Client, Container, eventually

FOLDER = DEPLOY / "kubernetes"
NAMESPACE = "shop"
RESOLVER = f"search {NAMESPACE}.svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5\n"
FILES = yaml.safe_load((FOLDER / "kustomization.yaml").read_text())["resources"]
OBJECTS = {(o["kind"], o["metadata"]["name"]): o for file in FILES for o in yaml.safe_load_all((FOLDER / file).read_text())}
SET = OBJECTS["StatefulSet", "raftbus"]["spec"]
SPEC = SET["template"]["spec"]["containers"][0]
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


def dns_name(pod):
    return f"{pod.name}.{SET['serviceName']}.{NAMESPACE}.svc.cluster.local"


def start(lab, pod):
    """Starts a pod on a new address. The service's name leads to the pod that was started last."""
    fields = {"metadata.name": pod.name, "metadata.namespace": NAMESPACE}
    env = {v["name"]: v.get("value") or fields[v["valueFrom"]["fieldRef"]["fieldPath"]] for v in SPEC["env"]}
    args = [re.sub(r"\$\((\w+)\)", lambda match: env[match[1]], arg) for arg in SPEC["args"]]
    pod.start(lab.host(dns_name(pod), f"raftbus.{NAMESPACE}.svc.cluster.local"), args, env)


def probe(pod):
    for kind in ["startupProbe", "livenessProbe", "readinessProbe"]:
        get = SPEC[kind]["httpGet"]
        try:
            urllib.request.urlopen(f"http://{dns_name(pod)}:{PORTS[get['port']]}{get['path']}", timeout=PATIENCE).close()
        except OSError as error:
            raise AssertionError(f"{kind} of {pod.name}") from error


def test_pods_form_a_cluster_and_survive_new_addresses(lab):
    secret = {"key": secrets.token_urlsafe(32), "cluster-secret": secrets.token_urlsafe(32)}
    folder = next(mount["mountPath"] for mount in SPEC["volumeMounts"] if mount["name"] == "secrets")
    pods = [Container(lab, f"raftbus-{i}", "server", RESOLVER) for i in range(SET["replicas"])]
    for pod in pods:
        for name, value in secret.items():
            pod.mount(f"{folder}/{name}", value)
        start(lab, pod)
    for pod in pods:
        eventually(lambda: probe(pod))

    client = Client(f"raftbus.{NAMESPACE}.svc.cluster.local", secret["key"])
    client.trust(pods[0])
    client("queue create orders")
    client.run_python_example()
    client("send orders kept")

    # A rolling update: each pod stops cleanly, and returns on another address.
    for pod in reversed(pods):
        assert pod.stop(signal.SIGTERM) == 0
        start(lab, pod)
        eventually(lambda: probe(pod))

    for pod in pods:
        pod.stop(signal.SIGKILL)
    for pod in pods:
        start(lab, pod)
    client.leader_of(3)
    assert "kept" in client("receive orders")
