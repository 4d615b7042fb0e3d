"""What a one-worker trial costs beyond its training and scoring.

    python benchmarks/overhead.py [TRIALS]

It runs a tiny sweep, one trial at a time, and looks at what passes between the ends of two trials:
the seconds outside training and scoring, the CPU time of all the sweep's processes, and the
processes that start. The first trials, which start the workers, are left out.
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from rovebench.data.simulation.evolution import simulate_dataset

SETTINGS = "--loss multisimilarity --epochs 1 --batch-size 16 --image-size 32 --backbone resnet18"
SETTINGS += " --tree-engine upgma --concurrent-trials 1"


def watch(command: list[str]) -> np.ndarray:
    """Return a row as each trial ends: time, CPU time in all and the driver's, processes, MB."""
    rows: list[list[float]] = []
    cpu: dict[psutil.Process, float] = {}
    lasting: set[psutil.Process] = set()  # they were there before this trial
    with tempfile.NamedTemporaryFile() as log:
        driver = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=log)
        while driver.poll() is None:
            memory = 0.0
            with suppress(psutil.Error):
                for process in [driver, *driver.children(recursive=True)]:
                    with suppress(psutil.Error):
                        cpu[process] = sum(process.cpu_times()[:2])
                        memory += process.memory_info().rss / 1e6 * (process in lasting)
            while len(rows) < Path(log.name).read_text().count("val MAP@R"):
                rows.append([time.time(), sum(cpu.values()), cpu[driver], len(cpu), memory])
                lasting = set(cpu)
            time.sleep(0.1)
        if driver.returncode:
            sys.exit(Path(log.name).read_text())
    return np.array(rows)


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        photos, out = Path(name, "photos"), Path(name, "out")
        simulate_dataset(photos, species=20, photos_per_species=4, image_size=32)
        command = [sys.executable, "-m", "rovebench", "run", f"--data={photos}", f"--out={out}"]
        rows = watch([*command, *SETTINGS.split(), f"--seeds={count}"])[1:]  # less the control
        files = sorted(out.glob("trials/*/trial.json"), key=lambda file: file.stat().st_mtime)
        spent = [json.loads(file.read_text())["seconds"] for file in files[2:]]
    steps = np.diff(rows, axis=0)
    steps[:, 0] -= [seconds["training"] + seconds["scoring"] for seconds in spent]
    for title, part in zip(("first half", "second half"), np.array_split(steps, 2), strict=True):
        beyond, cpu, driver, started, memory = part.mean(axis=0)
        print(
            f"A trial of the {title}: {beyond:.1f} s beyond training and scoring; {cpu:.1f} s of "
            f"CPU with them, {driver:.1f} of it the driver's; {started:.1f} processes started; "
            f"{memory:+.0f} MB"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 21)
