"""The chart's pods as local processes, with their own commands, arguments and variables.

Only addresses and paths change. Each pod gets two loopback addresses, one for the outside and one
for its own 127.0.0.1, so it keeps its ports; only Ray takes free ones. Volumes become folders.
"""

import base64
import os
import random
import re
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.request import urlopen

import psutil
from kubernetes.utils import parse_quantity

from tests.chart.rendering import named, pod_templates
from tests.kubernetes import RELEASE, output_of
from tests.servers import NO_TELEMETRY, free_ports, running, wait_for

NOBODY = 65534


class LocalPods:
    def __init__(self, objects, folder, programs, stack):
        self.objects, self.folder, self._stack = objects, folder, stack
        self.templates = pod_templates(objects)
        self._path = os.pathsep.join([*map(str, programs), os.environ["PATH"]])
        network = f"127.{random.SystemRandom().randrange(1, 255)}.{os.getpid() % 256}"
        self.address = {name: f"{network}.{1 + n}" for n, name in enumerate(self.templates)}
        self._inside = {name: f"{network}.{101 + n}" for n, name in enumerate(self.templates)}
        (self.dashboard_port,) = free_ports(1)
        (folder / "ray_bootstrap_config.yaml").write_text("{}")  # as in the images' HOME
        for name, template in self.templates.items():
            self._make_volumes(name, template["spec"])

    def secret(self, name, key):
        secrets = named(self.objects, "Secret")
        return base64.b64decode(secrets[name.removeprefix(f"{RELEASE}-")]["data"][key]).decode()

    def _make_volumes(self, pod, spec):
        for volume in spec["volumes"]:
            (folder := self.folder / pod / volume["name"]).mkdir(parents=True)
            if "configMap" in volume:
                name = volume["configMap"]["name"].removeprefix(f"{RELEASE}-")
                for file, text in named(self.objects, "ConfigMap")[name]["data"].items():
                    (folder / file).write_text(self._with_addresses(text, pod))
            if self._drops_root(pod):
                os.chown(folder, NOBODY, NOBODY)

    @staticmethod
    def _drops_root(pod):
        return pod == "postgresql" and os.geteuid() == 0  # PostgreSQL refuses to run as root

    def _with_addresses(self, text, pod):
        text = text.replace("0.0.0.0", self.address[pod]).replace("127.0.0.1", self._inside[pod])
        text = text.replace(f"{RELEASE}-ray-head-svc:8265", f"127.0.0.1:{self.dashboard_port}")
        for name, service in named(self.objects, "Service").items():
            (port,) = service["spec"]["ports"]
            behind = self._selected(service["spec"]["selector"])
            target = self._port(behind, port["targetPort"])
            text = text.replace(
                f"{RELEASE}-{name}:{port['port']}", f"{self.address[behind]}:{target}"
            )
        return text

    def _selected(self, selector):
        labels = {name: each["metadata"]["labels"] for name, each in self.templates.items()}
        (pod,) = (name for name in labels if selector.items() <= labels[name].items())
        return pod

    def _port(self, pod, name):
        ports = self.templates[pod]["spec"]["containers"][0]["ports"]
        return next(port["containerPort"] for port in ports if port["name"] == name)

    def command(self, pod, container=None, words=None, **more_variables):
        """Return the container's command, or other words, in its environment and no other."""
        container = container or self.templates[pod]["spec"]["containers"][0]
        mounts = {m["mountPath"]: self.folder / pod / m["name"] for m in container["volumeMounts"]}

        def local(text):
            paths = rf"(?:^|(?<==))({'|'.join(mounts)})(?=/|$)"
            return self._with_addresses(re.sub(paths, lambda m: str(mounts[m[1]]), text), pod)

        found = {"PATH": self._path, "HOME": self.folder, "TMPDIR": mounts["/tmp"]}
        found |= NO_TELEMETRY | {"OMP_NUM_THREADS": 1, "HF_HUB_OFFLINE": 1}
        for variable in container["env"]:
            if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
                found[variable["name"]] = self.secret(reference["name"], reference["key"])
            elif "valueFrom" in variable:
                kind, resource = variable["valueFrom"]["resourceFieldRef"]["resource"].split(".")
                found[variable["name"]] = container["resources"][kind][resource]
            else:
                found[variable["name"]] = local(variable["value"])
        prefix = ["env", "-i", "-C", local(container["workingDir"])]
        prefix += [f"{name}={value}" for name, value in (found | more_variables).items()]
        if self._drops_root(pod):
            prefix += ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        return prefix + (words or [*map(local, container["command"] + container.get("args", []))])

    def initialise(self, pod):
        for container in self.templates[pod]["spec"].get("initContainers", []):
            output_of(self.command(pod, container))

    def start(self, pod):
        """Do what a kubelet does, until every probe passes."""
        if pod == "head":
            return self._start_head()
        self.initialise(pod)
        container = self.templates[pod]["spec"]["containers"][0]
        probes = [probe for name, probe in container.items() if name.endswith("Probe")]
        return self._serve(pod, self.command(pod), probes)

    def _serve(self, pod, command, probes):
        log = self.folder / f"{pod}.log"
        process = self._stack.enter_context(running(command, log))
        self._stack.callback(_kill_descendants, process.pid)
        for probe in probes:
            wait_for(
                lambda probe=probe: process.poll() is not None or self._passes(pod, probe), 900
            )
        assert process.poll() is None, log.read_text()

    def _passes(self, pod, probe):
        if "exec" in probe:
            return output_of(self.command(pod, words=probe["exec"]["command"]))
        if "url" in probe:
            return urlopen(probe["url"], timeout=10)
        port = self._port(pod, probe["httpGet"]["port"])
        return urlopen(f"http://{self.address[pod]}:{port}{probe['httpGet']['path']}", timeout=10)

    def _start_head(self):
        """Run the command and probe that KubeRay 1.7.0 would write.

        Ray allows no second node while it is held to loopback, so the head gets a worker's CPUs.
        """
        (cluster,) = (item["spec"] for item in named(self.objects, "RayCluster").values())
        limits = {
            pod: self.templates[pod]["spec"]["containers"][0]["resources"]["limits"]
            for pod in ("head", "cpu")
        }
        gcs, agent, metrics, client, dashboard_metrics = free_ports(5)
        flags = cluster["headGroupSpec"]["rayStartParams"] | {
            "num-cpus": limits["cpu"]["cpu"],
            "memory": int(parse_quantity(limits["head"]["memory"])),
            "resources": '{"TPU": 0}',  # no search for TPUs
            "port": gcs,
            "dashboard-host": "127.0.0.1",
            "dashboard-port": self.dashboard_port,
            "dashboard-agent-listen-port": agent,
            "metrics-export-port": metrics,
            "ray-client-server-port": client,
            "min-worker-port": 0,
            "max-worker-port": 0,
        }
        words = ["ray", "start", "--head", "--block", "--no-monitor"]
        command = self.command(
            "head",
            words=[*words, *(f"--{name}={value}" for name, value in flags.items())],
            RAY_ADDRESS=f"127.0.0.1:{gcs}",
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0,  # or Ray listens on the outside address
            DASHBOARD_METRIC_PORT=dashboard_metrics,
        )
        self._serve("head", command, [{"url": f"http://127.0.0.1:{agent}/api/healthz"}])


def _kill_descendants(pid):
    """Ray's workers and PostgreSQL's backends leave their parent's process group."""
    with suppress(psutil.NoSuchProcess):
        for process in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.kill()


@contextmanager
def local_pods(objects, program):
    """Yield the pods when all are ready. As in Kubernetes, no server waits for another's start."""
    programs = [Path(sys.executable).parent, Path(program("initdb")).resolve().parent]
    programs.append(Path(program("weed")).parent)
    # Not pytest's folder, which is private and too long for the paths of Ray's sockets.
    folder = Path(tempfile.mkdtemp(prefix="pods-"))
    folder.chmod(0o755)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        pods = LocalPods(objects, folder, programs, stack)
        try:  # alone, because Ray gives up if its agent takes over 15 s to start
            pods.start("head")
        except AssertionError:  # KubeRay too would start another
            pods.start("head")
        with ThreadPoolExecutor(len(pods.templates)) as pool:
            list(pool.map(pods.start, set(pods.templates) - {"head", "cpu", "test"}))
        yield pods
