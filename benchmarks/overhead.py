"""The seconds that a one-worker trial spends outside training and scoring.

    python benchmarks/overhead.py

It runs a tiny sweep, one trial at a time, and takes the time between the ends of two trials. The
baseline is a bare Python process that only imports what a worker must.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from rovebench.data.simulation.evolution import simulate_dataset

SETTINGS = "--loss multisimilarity --seeds 3 --epochs 1 --batch-size 16 --image-size 32"
IMPORTS = "import ray.train, torch, timm, faiss"


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        photos, out = Path(name, "photos"), Path(name, "out")
        simulate_dataset(photos, species=20, photos_per_species=4, image_size=32)
        command = [sys.executable, "-m", "rovebench", "run", "--data", photos, "--out", out]
        command += [*SETTINGS.split(), "--backbone", "resnet18", "--concurrent-trials", "1"]
        subprocess.run(command, check=True, capture_output=True)
        files = sorted(out.glob("trials/*/trial.json"), key=lambda file: file.stat().st_mtime)
        overheads = []
        for before, file in pairwise(files):
            seconds = json.loads(file.read_text())["seconds"]
            between = file.stat().st_mtime - before.stat().st_mtime
            overheads.append(between - seconds["training"] - seconds["scoring"])
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", IMPORTS], check=True)
    baseline, overhead = time.perf_counter() - started, statistics.median(overheads)
    ratio = overhead / baseline
    print(f"{overhead:.1f} s a trial, {ratio:.1f} times the {baseline:.1f} s of: {IMPORTS}")


if __name__ == "__main__":
    main()
