"""A real PostgreSQL on loopback."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.servers import free_ports, wait_for

USER, PASSWORD = "tester", "not-a-secret"


class Postgres:
    def __init__(self, programs, folder):
        self.programs, self.folder = programs, folder
        (self.port,) = free_ports(1)
        self._process = None
        self._as_owner = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            self._as_owner |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        command = [programs / "initdb", "-D", "data", "-U", USER, "--pwfile=password"]
        command += ["--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._as_owner)

    def url(self, database="postgres"):
        return f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """Return the URL of an empty database."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        command = [self.programs / "postgres", "-D", "data", "-p", str(self.port)]
        command += ["-h", "127.0.0.1", "-c", "unix_socket_directories=", "-c", "fsync=off"]
        with (self.folder / "postgres.log").open("a") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log, **self._as_owner)
        wait_for(lambda: psycopg.connect(self.url()).close() or True, 120)

    def stop(self):
        if self._process:
            self._process.send_signal(signal.SIGINT)
            self._process.wait()


@contextmanager
def postgres_server(initdb):
    # Not under pytest's folder, which only its owner may enter.
    folder = Path(tempfile.mkdtemp(prefix="rovebench-postgres-"))
    try:
        server = Postgres(Path(initdb).resolve().parent, folder)
        try:
            server.start()
            yield server
        finally:
            server.stop()
    finally:
        shutil.rmtree(folder)
