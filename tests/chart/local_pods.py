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
        self.gcs_port, self.dashboard_port = free_ports(2)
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
        found |= NO_TELEMETRY | {"OMP_NUM_THREADS": 1}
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
        if "command" not in (container := self.templates[pod]["spec"]["containers"][0]):
            return self._start_ray(pod)
        self.initialise(pod)
        probes = [probe for name, probe in container.items() if name.endswith("Probe")]
        return self._serve(pod, self.command(pod), probes)

    def _serve(self, pod, command, probes):
        log = self.folder / f"{pod}.log"
        process = self._stack.enter_context(running(command, log))
        self._stack.callback(_kill_descendants, process.pid)
        wait_for(lambda: process.poll() is not None or all(self._passes(pod, p) for p in probes))
        assert process.poll() is None, log.read_text()

    def _passes(self, pod, probe):
        if "exec" in probe:
            return output_of(self.command(pod, words=probe["exec"]["command"]))
        if "url" in probe:
            return urlopen(probe["url"], timeout=10)
        port = self._port(pod, probe["httpGet"]["port"])
        return urlopen(f"http://{self.address[pod]}:{port}{probe['httpGet']['path']}", timeout=10)

    def _start_ray(self, pod):
        """Run the command and probe that KubeRay 1.7.0 would write."""
        (cluster,) = (item["spec"] for item in named(self.objects, "RayCluster").values())
        groups = {group["groupName"]: group for group in cluster["workerGroupSpecs"]}
        group = groups.get(pod, cluster["headGroupSpec"])
        limits = group["template"]["spec"]["containers"][0]["resources"]["limits"]
        agent, metrics, client, dashboard_metrics = free_ports(4)
        flags = {"num-cpus": limits["cpu"], "memory": int(parse_quantity(limits["memory"]))}
        flags |= group["rayStartParams"] | {"resources": '{"TPU": 0}'}  # no search for TPUs
        flags |= {"dashboard-agent-listen-port": agent, "metrics-export-port": metrics}
        flags |= {"min-worker-port": 0, "max-worker-port": 0}
        gcs, words = f"127.0.0.1:{self.gcs_port}", ["ray", "start", "--block"]
        if pod == "head":
            words += ["--head", "--no-monitor"]
            flags |= {"port": self.gcs_port, "ray-client-server-port": client}
            flags |= {"dashboard-host": "127.0.0.1", "dashboard-port": self.dashboard_port}
        else:
            flags["address"] = gcs
        command = self.command(
            pod,
            words=[*words, *(f"--{name}={value}" for name, value in flags.items())],
            RAY_ADDRESS=gcs,
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0,  # or Ray listens on the outside address
            DASHBOARD_METRIC_PORT=dashboard_metrics,
        )
        self._serve(pod, command, [{"url": f"http://127.0.0.1:{agent}/api/healthz"}])


def _kill_descendants(pid):
    """Ray's workers and PostgreSQL's backends leave their parent's process group."""
    with suppress(psutil.NoSuchProcess):
        for process in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.kill()


@contextmanager
def local_pods(objects, program):
    """Start all pods at once, as Kubernetes would, and yield them when they are ready."""
    programs = [Path(sys.executable).parent, Path(program("initdb")).resolve().parent]
    programs.append(Path(program("weed")).parent)
    # Not pytest's folder, which is private and too long for the paths of Ray's sockets.
    folder = Path(tempfile.mkdtemp(prefix="pods-"))
    folder.chmod(0o755)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        pods = LocalPods(objects, folder, programs, stack)
        workers = {"cpu", "gpu"} & set(pods.templates)  # KubeRay holds them until the head is up
        groups = [[name] for name in pods.templates if name not in {"test", "head", *workers}]
        with ThreadPoolExecutor(len(pods.templates)) as pool:
            starts = [["head", *workers], *groups]
            list(pool.map(lambda names: [pods.start(name) for name in names], starts))
        yield pods
