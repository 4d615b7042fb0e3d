"""Time and memory of a one-epoch trial on the paper's number of photos, and on ten times that.

    python benchmarks/scale.py [--photos 14000 140000]

The photos and the model are tiny, so that what grows with the number of photos is not hidden
behind convolutions. Memory is the peak that cannot be paged out (RssAnon), so this needs Linux.
"""

import argparse
import multiprocessing
import os
import re
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from synthetic import synthetic_dataset

from rovebench.methods.fitting import Fit, Task
from rovebench.methods.naming import as_named_loss
from rovebench.methods.networks.backbones import fetch_backbone
from rovebench.methods.process import claim_process
from rovebench.methods.settings import Execution, Recipe
from rovebench.methods.trial import Training
from rovebench.protocols import STANDARD_1
from rovebench.scores.retrieval import retrieval_scores


def anonymous_megabytes() -> float:
    return int(re.findall(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(photos: int) -> dict[str, float]:
    figures = {"scoring, CPU s": 0.0, "memory, MB": 0.0}

    def watch_memory() -> None:
        while True:
            figures["memory, MB"] = max(figures["memory, MB"], anonymous_megabytes())
            time.sleep(0.05)

    def score(embeddings):
        started = time.process_time()
        scores = retrieval_scores(embeddings.vectors, embeddings.labels)
        figures["scoring, CPU s"] += time.process_time() - started
        return scores

    with tempfile.TemporaryDirectory() as folder:
        os.environ["ROVEBENCH_CACHE"] = f"{folder}/cache"
        dataset = synthetic_dataset(Path(folder), photos, (64, 32))
        backbone = fetch_backbone("test_resnet", image_size=24, pretrained=False)
        recipe = Recipe(image_size=24, epochs=1)
        task = Task(dataset, as_named_loss(recipe.loss), backbone, recipe, STANDARD_1, seed=0)
        claim_process()
        threading.Thread(target=watch_memory, daemon=True).start()
        started = time.process_time()
        training = Training(Fit(task, Execution()), score)
        decoded = time.process_time()
        list(training.epochs())
        training.finish()
        figures["training and embedding, CPU s"] = (
            time.process_time() - decoded - figures["scoring, CPU s"]
        )
        figures["decoding, CPU s"] = decoded - started
        figures["cache on disk, MB"] = (
            sum(f.stat().st_size for f in Path(folder, "cache").rglob("*")) / 2**20
        )
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--photos", type=int, nargs=2, default=[14_000, 140_000])
    few, many = parser.parse_args().photos
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        small, large = pool.map(measure, (few, many))
    print(f"{'photos':32}{few:10,}{many:10,}{many / few:8.1f} times")
    for name in small:
        print(
            f"{name:32}{small[name]:10.1f}{large[name]:10.1f}{large[name] / small[name]:8.1f} times"
        )


if __name__ == "__main__":
    main()
