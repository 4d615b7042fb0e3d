import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image

# Three families, each of two genera with two species.
TWELVE = (
    "(((Aus_a,Aus_b),(Bus_a,Bus_b)),(((Cus_a,Cus_b),(Dus_a,Dus_b)),((Eus_a,Eus_b),(Fus_a,Fus_b))));"
)


@pytest.fixture
def write_photos():
    """Write small photos into each folder. Their pixels depend on the folder's last name alone."""

    def write(root, folders, *, count=2):
        for folder in folders:
            (root / folder).mkdir(parents=True, exist_ok=True)
            for number in range(count):
                noise = hashlib.shake_128(f"{folder.split('/')[-1]}{number}".encode()).digest(192)
                pixels = np.frombuffer(noise, np.uint8).reshape(8, 8, 3)
                Image.fromarray(pixels).save(root / folder / f"{number}.png")
        return root

    return write


@pytest.fixture
def twelve():
    return [f"{genus}us_{epithet}" for genus in "ABCDEF" for epithet in "ab"]


@pytest.fixture
def clean(tmp_path, write_photos, twelve):
    """A faultless dataset of twelve species, with a tree."""
    root = write_photos(tmp_path / "clean", twelve)
    (root / "phylogeny.nwk").write_text(TWELVE)
    return root


class _Mirror(ThreadingHTTPServer):
    """Serves `files` behind a redirect, as Caltech does. `faults` spoil the next answers."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.faults, self.ranges = {}, [], []


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if not self.path.startswith("/stored/"):
            return self.answer(302, {"Location": f"/stored{self.path}"})
        content = self.server.files.get(self.path.removeprefix("/stored/"))
        fault = self.server.faults.pop(0) if self.server.faults else None
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.ranges.append(start)
        if content is None or isinstance(fault, int):
            return self.answer(fault or 404)
        if start >= len(content):
            return self.answer(416)
        start = 0 if fault == "no ranges" else start
        body = content[start:]
        headers = {} if fault == "quiet cut" else {"Content-Length": len(body)}
        cut = fault in ("cut", "quiet cut")
        return self.answer(206 if start else 200, headers, body[:1000] if cut else body)

    def answer(self, status, headers=None, body=b""):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """An empty cache, and a server on loopback in place of every download address."""
    with _Mirror() as server:
        monkeypatch.setenv("ROVEBENCH_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("ROVEBENCH_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("rovebench.data.published.download._PAUSES", (0, 0))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
