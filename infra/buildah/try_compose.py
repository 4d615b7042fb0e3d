"""Run the Compose file's services in their images with buildah, and then the chart's benchmark.

For a machine with no container engine. Run it as root, where nothing can get in or out:

    unshare --net --pid --fork --mount-proc python infra/buildah/try_compose.py [MORE.yaml ...]

PostgreSQL and SeaweedFS are the programs on the PATH, not their images.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

COMPOSE = Path(__file__).resolve().parents[1] / "compose"
ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "GLOO_SOCKET_IFNAME": "lo"}
START_SECONDS = 900


def output(*command: Any, **options: Any) -> str:
    return subprocess.check_output(command, text=True, **options).strip()


class Stack:
    def __init__(self, folder: Path, more_files: list[str]) -> None:
        self.folder = folder
        output(COMPOSE / "secrets.sh", folder / "env")
        files = [f"--file={COMPOSE / name}" for name in ("compose.yaml", *more_files)]
        text = output(
            "docker-compose", *files, f"--env-file={folder}/env", "config", "--format=json"
        )
        self.services = json.loads(text.replace("$$", "$"))["services"]
        self.containers: dict[str, str] = {}

    def start(self, name: str, command: list[Any], **options: Any) -> subprocess.Popen[bytes]:
        with (self.folder / f"{name}.log").open("a") as log:
            return subprocess.Popen(command, stdout=log, stderr=log, cwd=self.folder, **options)

    def start_stores(self) -> None:
        settings = self.services["postgresql"]["environment"]
        (self.folder / "password").write_text(settings["POSTGRES_PASSWORD"])
        shutil.chown(self.folder, "nobody")
        script = (
            'initdb -D postgresql -U "$0" --pwfile=password --auth=scram-sha-256 -E UTF8 && '
            'echo "CREATE DATABASE $0" | postgres --single -D postgresql postgres && '
            "exec postgres -D postgresql -k ''"
        )
        self.start("postgresql", ["sh", "-c", script, settings["POSTGRES_USER"]], user="nobody")
        s3 = self.services["s3"]
        command = [*s3["entrypoint"], *s3["command"], f"-dir={self.folder}"]
        self.start("s3", command, env=os.environ | s3["environment"])

    def inside(self, name: str, command: list[str], variables: dict[str, str]) -> list[str]:
        """Return the command that runs another in a service's container."""
        service = self.services[name]
        if name not in self.containers:
            hosts = [f"--add-host={host}:127.0.0.1" for host in self.services]
            self.containers[name] = output(
                "buildah", "from", "--pull=never", *hosts, service["image"]
            )
            # The image's user can then write only where a read-only container could.
            output("buildah", "run", self.containers[name], "chmod", "a-w", "/home/rovebench")
        flags = [f"--env={key}={value}" for key, value in (ON_LOOPBACK | variables).items()]
        flags += [
            f"--volume={volume['source']}:{volume['target']}:ro"
            for volume in service.get("volumes", [])
            if volume["type"] == "bind"
        ]
        flags += ["--volume=/dev/shm:/dev/shm"]
        return ["buildah", "run", *flags, self.containers[name], "--", *command]

    def start_service(self, name: str) -> subprocess.Popen[bytes]:
        service = self.services[name]
        command = (service.get("entrypoint") or []) + (service.get("command") or [])
        return self.start(name, self.inside(name, command, service["environment"]))

    def wait_until_healthy(self, name: str, process: subprocess.Popen[bytes]) -> None:
        check = self.inside(name, self.services[name]["healthcheck"]["test"][1:], {})
        deadline = time.monotonic() + START_SECONDS
        while subprocess.run(check, capture_output=True).returncode:
            if process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{name} did not start. See {self.folder / name}.log")
            time.sleep(10)
        print(f"{name} is healthy", flush=True)

    def run_benchmark(self) -> int:
        lines = (self.folder / "env").read_text().splitlines()
        variables = dict(line.removeprefix("export ").split("=", 1) for line in lines)
        variables = self.services["ray"]["environment"] | variables
        command = self.inside("ray", ["python", "-m", "rovebench_ray.smoke"], variables)
        return subprocess.run(command).returncode


def main() -> int:
    if os.getpid() != 1 or [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit(__doc__)
    output("ip", "link", "set", "lo", "up")
    stack = Stack(Path(tempfile.mkdtemp(prefix="rovebench-stack-")), sys.argv[1:])
    print(f"The logs are in {stack.folder}", flush=True)
    try:
        stack.start_stores()
        if stack.start_service("provision").wait():
            return 1
        servers = [name for name, service in stack.services.items() if "healthcheck" in service]
        for name, process in {name: stack.start_service(name) for name in servers}.items():
            stack.wait_until_healthy(name, process)
        return stack.run_benchmark()
    finally:  # the processes end with this one, the first of its namespace
        for container in stack.containers.values():
            output("buildah", "rm", container)


if __name__ == "__main__":
    sys.exit(main())
