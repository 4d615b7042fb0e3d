import pickle
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from rovebench.errors import InputError, RovebenchError
from rovebench_service.client import ServiceClient
from rovebench_service.jobs.job import UnavailableError
from tests.servers import free_ports


@pytest.fixture
def server():
    """Answers with each of its `statuses` in turn. None drops the connection."""

    class Scripted(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            if status := server.statuses.pop(0):
                self.send_response(status)
                self.end_headers()
                self.wfile.write(b'{"detail": "Why."}')

    with HTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.bodies, server.url = [], f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_passing_faults_are_retried_with_the_whole_body(server):
    server.statuses = [None, 503, 429, 200, 200]
    client = ServiceClient(server.url)
    assert client.request("POST", "/", content=b"body").status_code == 200
    assert server.bodies == [b"body"] * 4
    assert pickle.loads(pickle.dumps(client)).request("POST", "/").status_code == 200


@pytest.mark.parametrize(("status", "kind"), [(422, InputError), (401, RovebenchError)])
def test_a_refusal_is_not_retried(server, status, kind):
    server.statuses = [status]
    with pytest.raises(RovebenchError, match="Why") as error:
        ServiceClient(server.url).request("POST", "/")
    assert type(error.value) is kind


def test_a_service_that_stays_down_is_named():
    url = f"http://127.0.0.1:{free_ports(1)[0]}"
    with pytest.raises(UnavailableError, match=f"{url} does not answer"):
        ServiceClient(url, patience=0.1).request("GET", "/")


@pytest.mark.parametrize("url", ["", "localhost:8001", "ftp://127.0.0.1", "http://127.0.0.1:x"])
def test_a_malformed_address_is_refused(url):
    with pytest.raises(InputError, match="Give http://HOST:PORT"):
        ServiceClient(url)


def test_clients_import_no_web_framework_and_services_no_training_stack():
    code = """
import sys, rovebench_evaluation.client, rovebench_phylogeny.client
assert not {"fastapi", "starlette", "sqlalchemy", "numba"} & set(sys.modules)
import rovebench_evaluation.app, rovebench_phylogeny.app
assert not {"torch", "ray", "mlflow", "numba"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
