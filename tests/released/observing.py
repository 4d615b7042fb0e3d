"""What is asked alike of the release that writes the pins, and of today's code.

`run_json` runs a command with --json, and returns what it prints.
"""

import csv
import io
import json
import os
import sqlite3
from contextlib import closing
from functools import partial
from unittest.mock import patch

import httpx

import rovebench
from tests.released.releases import OPERATOR_TOKEN, SERVICE_TOKEN
from tests.servers import wait_for

PROTOCOLS = (rovebench.STANDARD_1, rovebench.PAPER_2022)
TREES = ("tree", "rooted", "placed", "traits", "sampler")


def _dataset(path, **options):
    dataset = rovebench.read_dataset(path, **options)
    splits = {split: " ".join(species) for split, species in dataset.splits.items()}
    return {"fingerprint": dataset.fingerprint, "splits": splits}


def fingerprints_and_splits(inputs):
    found = {
        f"{name}, seed {seed}": _dataset(inputs / name, split_seed=seed)
        for name in ("photos", "no_tree")
        for seed in (0, 1, 2, 12345)
    }
    for name in ("photos", "taxonomy", "published"):
        for protocol in PROTOCOLS:
            found[f"{name}, {protocol.name}"] = _dataset(inputs / name, protocol=protocol)
    return found


def dataset_attributes(inputs):
    found = {}
    for name in ("photos", "taxonomy"):
        dataset = rovebench.read_dataset(inputs / name)
        found[name] = {
            "root": dataset.root.name,
            "photos": len(dataset.photos),
            "photos_of": [f"{photo.species}: {photo.id}" for photo in dataset.photos_of("val")],
            "species": list(dataset.species),
            "genera": dict(dataset.genera),
            "reference": rovebench.format_newick(dataset.reference),
            "taxa": list(dataset.reference.taxa),
            "flip": dataset.flip,
            "simulated": dataset.simulated,
        }
    return found


def scores(inputs):
    dataset, found = rovebench.read_dataset(inputs / "photos"), {}
    cases = [("sharp0", "native", 0), ("blurred0", "native", 1), ("wide", "native", 0)]
    for name, engine, seed in [*cases, ("blurred0", "nj", 0), ("blurred0", "upgma", 0)]:
        for protocol in PROTOCOLS:
            result = rovebench.evaluate(
                rovebench.read_embeddings(inputs / f"{name}.npz"),
                dataset.reference,
                protocol=protocol,
                inference=rovebench.InferenceSettings(engine=engine, seed=seed),
                dataset_species=len(dataset.species),
                genera=dataset.genera,
            )
            found[f"{name}, {engine}, {protocol.name}"] = {
                "scores": result.scores,
                "converged": result.converged,
                "left_out": list(result.left_out),
                "taxa": list(result.sample.taxa),
            }
    return found


def specimen_support(inputs):
    whole = rovebench.read_embeddings(inputs / "blurred0.npz")
    # A species with one photo borrows others' variation, by draws of its own.
    with_lone = rovebench.Embeddings(whole.vectors[3:], whole.labels[3:], whole.ids[3:])
    found = {}
    for name, embeddings, seed in (("seed 0", whole, 0), ("seed 1, lone photo", with_lone, 1)):
        settings = rovebench.InferenceSettings(seed=seed, moves=20_000)
        estimate = rovebench.estimate_tree(embeddings, settings, resamples=8)
        found[name] = {" ".join(taxa): share for taxa, share in estimate.specimen_support.items()}
    return found


def placements(inputs):
    embeddings = rovebench.read_embeddings(inputs / "sharp0.npz")
    estimate = rovebench.estimate_tree(
        embeddings, known_tree=rovebench.read_tree(inputs / "known.nwk")
    )
    return {
        "sample": estimate.sample,
        "tree": sorted(estimate.tree.taxa),
        "traits": [list(estimate.traits.taxa), list(estimate.traits.values.shape)],
        "placements": {
            placed.species: [[" ".join(b.taxa), b.probability] for b in placed.branches]
            for placed in estimate.placements
        },
    }


def _sample(inputs):
    settings = rovebench.InferenceSettings(seed=1, moves=20_000)
    return rovebench.infer_tree(rovebench.read_matrix(inputs / "traits.csv"), settings)


def sampled_trees(inputs):
    sample = _sample(inputs)
    return {
        "taxa": list(sample.taxa),
        "trees": len(sample.trees),
        "summary_tree": sorted(sample.summary_tree.taxa),
        "map_tree": sorted(sample.map_tree.taxa),
        "clades": {" ".join(clade.taxa): clade.probability for clade in sample.clades},
        "converged": sample.converged,
    }


VALUES = {
    find.__name__: find
    for find in (
        *(fingerprints_and_splits, dataset_attributes, scores),
        *(specimen_support, placements, sampled_trees),
    )
}


def write_tree(name, run_json, inputs, out):
    if name == "sampler":
        return rovebench.write_tree_sample(_sample(inputs), out)
    embeddings, short = inputs / "sharp0.npz", ["--moves=20000", "--resamples=5"]
    outgroup = rovebench.read_matrix(inputs / "traits.csv").taxa[0]
    arguments = {
        "tree": [embeddings, *short, "--reference", inputs / "photos/phylogeny.nwk"],
        "rooted": [embeddings, *short, "--outgroup", outgroup],
        "placed": [embeddings, "--known-tree", inputs / "known.nwk"],
        "traits": [inputs / "traits.csv", "--engine=nj"],
    }
    return run_json("tree", *arguments[name], "--out", out)


def command_outputs(run_json, inputs, scratch):
    photos, reference = inputs / "photos", inputs / "photos/phylogeny.nwk"
    few, model = scratch / "few", ["--backbone", inputs / "backbone", "--image-size=32"]
    commands = {
        "data simulate": [
            "--out",
            few,
            "--species=10",
            "--photos-per-species=2",
            "--image-size=64",
        ],
        "data check": [photos],
        "data stats": [photos],
        "data crop": [inputs / "trays", "--out", scratch / "crops"],
        "data segment": [few, "--out", scratch / "masked"],
        "data orient": [scratch / "masked", "--out", scratch / "turned"],
        "embed": [few, *model, "--out", scratch / "few.npz"],
        "tree": [few, *model, "--engine=nj", "--resamples=2", "--out", scratch / "tree"],
        "evaluate": [inputs / "sharp0.npz", "--reference", reference],
        "compare": [reference, inputs / "known.nwk"],
        "loss check": [f"{inputs / 'own_loss.py'}:OwnLoss"],
    }
    return {name: run_json(*name.split(), *arguments) for name, arguments in commands.items()}


def platform_outputs(run_json, up, inputs, scratch):
    """Run the leaderboard's commands. This changes the leaderboard."""
    data, files = ["--data", inputs / "photos"], [inputs / "wide.npz", "--benchmark=paper"]
    control = ["--backbone", inputs / "backbone", "--image-size=32", "--resamples=10"]
    described = ["--method=New", "--backbone=none", "--pretraining=none", "--deterministic"]
    commands = {
        "leaderboard list": [],
        "leaderboard show": ["beetles"],
        "leaderboard entry": [7],
        "leaderboard photos": ["beetles"],
        "leaderboard site": ["--out", scratch / "site"],
        "leaderboard register": ["paper", *data, *control, "--protocol=paper-2022"],
        "leaderboard edit": [3, "--description=Edited."],
        "leaderboard withdraw": [4],
        "leaderboard token create": ["Third lab"],
        "leaderboard token list": [],
        "leaderboard token revoke": [3],
        "submit": [*files, *described],
    }
    names = ("ROVEBENCH_LEADERBOARD_URL", "ROVEBENCH_TOKEN")
    with patch.dict(os.environ, {name: up.variables[name] for name in names}):
        found = {name: run_json(*name.split(), *words) for name, words in commands.items()}
    return found | {"up": {k: v for k, v in vars(up).items() if k not in ("process", "errors")}}


def _rows(platform, service, query):
    with closing(sqlite3.connect(platform / f"{service}.db")) as db:
        return db.execute(query).fetchall()


def stored_paths(platform):
    """List the addresses of every row, by whether it is stored or has yet to be computed."""
    paths = {"stored": ["leaderboard /v1/benchmarks", "leaderboard /v1/tokens"], "queued": []}
    for service in ("phylogeny", "evaluation"):
        for job, state in _rows(platform, service, f"SELECT id, state FROM {service}_jobs"):
            parts = ["", "/result"] + (["/scores"] if service == "evaluation" else [])
            if service == "phylogeny" and state == "succeeded":
                parts += ["/files/tree.nwk", "/files/summary.json", "/files/posterior.trees"]
            kind = "queued" if state == "queued" else "stored"
            paths[kind] += [f"{service} /v1/jobs/{job}{part}" for part in parts]
    board = partial(_rows, platform, "leaderboard")
    for number, status in board("SELECT id, status FROM leaderboard_entries"):
        kind = "queued" if status == "scoring" else "stored"
        paths[kind].append(f"leaderboard /v1/entries/{number}")
        if kind == "stored":
            paths[kind].append(f"leaderboard /v1/entries/{number}/against/3")
    for (name,) in board("SELECT name FROM leaderboard_benchmarks"):
        parts = ("definition", "ranking", "ranking?verified_only=true")
        paths["stored"] += [f"leaderboard /v1/benchmarks/{name}/{part}" for part in parts]
    pages = ["/", "/entries/3/", "/compare/3-4/", "/compare/?entry=3&entry=4"]
    for folder in ("/benchmarks/beetles/", "/benchmarks/beetles/verified/"):
        pages += [folder, *(f"{folder}ranking.{suffix}" for suffix in ("csv", "tex", "json"))]
    paths["pages"] = [f"leaderboard {page}" for page in pages] + [
        f"{service} /{page}"
        for service in ("leaderboard", "phylogeny", "evaluation")
        for page in ("healthz", "readyz", "docs")
    ]
    paths["pages"] += [f"{service} /metrics" for service in ("phylogeny", "evaluation")]
    return paths


def _answer(client, addresses, place):
    service, path = place.split()
    token = OPERATOR_TOKEN if service == "leaderboard" else SERVICE_TOKEN
    response = client.get(addresses[service] + path, headers={"Authorization": f"Bearer {token}"})
    kind = response.headers.get("content-type", "").partition(";")[0]
    found = {"status": response.status_code, "type": kind}
    text = response.text.replace(addresses["mlflow"], "MLFLOW")
    if not response.is_success:  # its wording is free to change
        return found
    if kind == "application/json" or path.endswith(".json"):
        return found | {"content": json.loads(text)}
    if kind == "text/csv":
        return found | {"content": list(csv.DictReader(io.StringIO(text)))}
    return found | ({"content": text} if "/files/" in path else {})


def answers(addresses, paths):
    """Ask for each path, once the jobs that were left in the queues have run."""
    with httpx.Client(timeout=60) as client:
        ask = partial(_answer, client, addresses)

        def has_ended(place):
            content = ask(place)["content"]
            return content.get("state", content.get("status")) not in (
                "queued",
                "running",
                "scoring",
            )

        for place in paths["queued"]:
            if not place.endswith(("/result", "/scores")):
                wait_for(partial(has_ended, place))
        return {kind: {place: ask(place) for place in places} for kind, places in paths.items()}
