"""Write the fixtures of a release, with that release's own code. Never rewrite an older one's.

python -m tests.released.write_release NUMBER [STEP ...]
"""

import hashlib
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tarfile
import textwrap
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import rovebench
from rovebench_evaluation.client import EvaluationClient
from rovebench_phylogeny.client import PhylogenyClient
from tests.local_platform import platform_up
from tests.released import observing, releases, surface, write_inputs
from tests.released.embedding import DINOV2_FOLDER, DINOV2_SIZE, embed_by_parts, embed_in_fp32
from tests.released.releases import FOR_EVER, WRITTEN_IN, Release
from tests.servers import running, wait_for

PROGRAM = [sys.executable, "-m", "rovebench"]
INPUTS, OUTPUTS, SWEEPS = (WRITTEN_IN / part for part in ("inputs", "outputs", "sweeps"))
DINOV2, PLATFORM = WRITTEN_IN / "dinov2", WRITTEN_IN / "platform"


def run(*arguments, variables=None):
    command, environment = [*PROGRAM, *map(str, arguments)], os.environ | (variables or {})
    return subprocess.check_output(command, env=environment, text=True)


def run_json(*arguments, variables=None):
    return json.loads(run(*arguments, "--json", variables=variables))


def emptied(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def pack(release, folder):
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with tarfile.open(release.folder / f"{folder.name}.tar.xz", "w:xz") as archive:
        archive.add(folder, folder.name, filter=anonymous)


def pin(release, name, content):
    """Write a line for each thing that is pinned."""

    def lines(value, depth):
        if depth == 0 or not isinstance(value, dict) or not value:
            return json.dumps(value)
        members = (f"{json.dumps(key)}: {lines(each, depth - 1)}" for key, each in value.items())
        return "{\n" + textwrap.indent(",\n".join(members), " ") + "\n}"

    depth = {"surface": 3, "values": 3, "routes": 1}.get(name, 2)
    (release.folder / f"{name}.json").write_text(lines(content, depth) + "\n", "utf-8")


def inputs(release):
    sizes = ("--species=30", "--photos-per-species=4", "--image-size=48")
    run("data", "simulate", "--out", emptied(INPUTS) / "photos", *sizes)
    write_inputs.write_other_datasets(INPUTS)
    write_inputs.write_tray(INPUTS / "trays", min(INPUTS.glob("photos/images/*/*")))
    write_inputs.write_embeddings_and_traits(INPUTS)
    write_inputs.write_resnet(INPUTS / "backbone")
    write_inputs.write_settings(INPUTS)
    pack(release, INPUTS)


def sweeps(release):
    emptied(SWEEPS)
    for name in write_inputs.SWEEPS:
        command = "classify" if name == "classify" else "run"
        run(command, INPUTS / f"{name}.yaml", "--out", SWEEPS / name)
    out = SWEEPS / "interrupted"
    command = [*PROGRAM, "run", INPUTS / "losses.yaml", "--out", out, "--concurrent-trials=1"]
    with running(command, WRITTEN_IN / "interrupted.log") as driver:
        wait_for(lambda: any(out.glob("checkpoints/OwnLoss*/state.pt")))
        os.killpg(driver.pid, signal.SIGINT)
        assert driver.wait() == 130
    pack(release, SWEEPS)


def outputs(release):
    emptied(OUTPUTS)
    (checkpoint,) = SWEEPS.glob("losses/trials/OwnLoss*/model.safetensors")
    shutil.copy(checkpoint, OUTPUTS)
    models = {"trained": {"checkpoint": checkpoint}}
    models["untrained"] = {"backbone": str(INPUTS / "backbone"), "image_size": 32}
    for name, model in models.items():
        vectors = embed_in_fp32(INPUTS / "photos", **model)
        rovebench.write_embeddings(vectors, OUTPUTS / f"{name}.npz")
    for name in observing.TREES:
        observing.write_tree(name, run_json, INPUTS, OUTPUTS / name)
    pack(release, OUTPUTS)


def dinov2(release):
    folder, photos = emptied(DINOV2) / DINOV2_FOLDER, DINOV2 / "photos"
    write_inputs.write_dinov2(folder)
    (folder.parents[1] / "refs").mkdir()
    (folder.parents[1] / "refs/main").write_text(folder.name)
    for species in sorted(INPUTS.glob("photos/images/*"))[::8]:
        shutil.copytree(species, photos / species.name)
    # Frozen, so that the checkpoint's weights still repeat.
    flags = ["--backbone", folder, "--image-size", DINOV2_SIZE, "--trained-stages=0", "--epochs=1"]
    sweep = emptied(WRITTEN_IN / "dinov2-sweep")
    run("run", INPUTS / "losses.yaml", *flags, "--loss=triplet", "--out", sweep)
    checkpoint = shutil.copy(*sweep.glob("trials/triplet*/model.safetensors"), DINOV2)
    shutil.copy(sweep / "results.json", DINOV2)
    models = {"trained": {"checkpoint": checkpoint}}
    models["pooled"] = {"backbone": str(folder), "image_size": DINOV2_SIZE}
    for name, model in models.items():
        rovebench.write_embeddings(embed_in_fp32(photos, **model), DINOV2 / f"{name}.npz")
    embed_by_parts(DINOV2, DINOV2 / "parts.npz")
    pack(release, DINOV2)


def submit(method, files, *flags, variables):
    described = ["--method", method, "--backbone=none", "--pretraining=none"]
    described += ["--code-url=https://example.org/code", "--description=Made up."]
    files = [INPUTS / f"{name}.npz" for name in files.split()]
    return run_json("submit", *files, *described, *flags, variables=variables)["entries"][0]["id"]


def fill_leaderboard(operator):
    board = partial(run_json, "leaderboard", variables=operator)
    flags = ["--data", INPUTS / "photos", "--backbone", INPUTS / "backbone", "--image-size=32"]
    board("register", "beetles", *flags, "--resamples=10", "--description=Simulated.")
    board("register", "paper", *flags, "--resamples=10", "--protocol=paper-2022")
    first, second = (
        operator | {"ROVEBENCH_TOKEN": board("token", "create", name)["secret"]}
        for name in ("First lab", "Second lab")
    )
    beetles = "--benchmark=beetles"
    submit("Sharp", "sharp0 sharp1 sharp2", beetles, variables=first)
    submit("Blurred", "blurred0 blurred1 blurred2", beetles, variables=second)
    submit("Wide", "wide", beetles, "--deterministic", variables=second)
    board("withdraw", submit("Withdrawn", "blurred0", beetles, variables=first))
    number = submit("Verified", "blurred1", beetles, "--deterministic", variables=second)
    training = ["--loss=triplet", "--backbone", INPUTS / "backbone", "--set=image_size=32"]
    training += ["--set=epochs=1", "--set=batch_size=16", "--set=embedding_size=8"]
    board("rerun", number, *flags[:2], *training, "--out", emptied(WRITTEN_IN / "rerun"))
    for sweep in ([SWEEPS / "losses", "--loss=OwnLoss"], [SWEEPS / "search"]):
        run("submit", *sweep, "--pretraining=none", variables=second)
    board("token", "revoke", 2)


def submit_jobs(addresses, seed):
    settings = rovebench.InferenceSettings(seed=seed, moves=2000)
    trees = PhylogenyClient(addresses["phylogeny"], releases.SERVICE_TOKEN)
    scores = EvaluationClient(addresses["evaluation"], releases.SERVICE_TOKEN)
    embeddings = rovebench.read_embeddings(INPUTS / "sharp0.npz")
    reference = rovebench.read_tree(INPUTS / "photos/phylogeny.nwk")
    rules = {"protocol": rovebench.STANDARD_1, "inference": settings}
    return [
        (trees, trees.submit(rovebench.read_matrix(INPUTS / "traits.csv"), settings).id),
        (scores, scores.submit(embeddings, reference, **rules).id),
    ]


def platform(release):
    tokens = {"service": releases.SERVICE_TOKEN, "operator": releases.OPERATOR_TOKEN}
    tokens |= {"mlflow": "mlflow-password-for-tests", "format_version": 1}
    (emptied(PLATFORM) / "tokens.json").write_text(json.dumps(tokens))
    with platform_up(PLATFORM) as up:
        fill_leaderboard(up.variables)
        for client, job in submit_jobs(up.addresses, seed=1):
            client.wait(job)
    with closing(sqlite3.connect(PLATFORM / "leaderboard.db")) as db, db:
        for number, token in enumerate((releases.SUBMITTER_TOKEN, releases.REVOKED_TOKEN), 1):
            digest = hashlib.sha256(token.encode()).hexdigest()
            db.execute("UPDATE leaderboard_tokens SET digest = ? WHERE id = ?", (digest, number))
    # With no workers, so that each service leaves a job for the next release to run.
    with platform_up(PLATFORM, {"ROVEBENCH_CONCURRENT_JOBS": "0"}) as up:
        first = up.variables | {"ROVEBENCH_TOKEN": releases.SUBMITTER_TOKEN}
        flags = ("--benchmark=paper", "--no-wait")
        submit("Queued", "sharp0 sharp1 sharp2", *flags, variables=first)
        submit_jobs(up.addresses, seed=2)
        for client, job in submit_jobs(up.addresses, seed=3):
            client.cancel(job)
    shutil.rmtree(PLATFORM / "logs")
    for name in ("env.sh", "operator.sh", "mlflow-users.ini"):  # written anew at each start
        (PLATFORM / name).unlink()
    pack(release, PLATFORM)


def answers(release):
    with TemporaryDirectory() as scratch:
        folder = release.unpack("platform", Path(scratch))
        paths = observing.stored_paths(folder)
        with platform_up(folder, FOR_EVER) as up:
            served = emptied(WRITTEN_IN / "served")
            (served / "answers.json").write_text(json.dumps(observing.answers(up.addresses, paths)))
            export = ("export", "beetles", "--format=json", "--out", served / "ranking.json")
            run("leaderboard", *export, variables=up.variables)
            pack(release, served)
            pin(release, "routes", surface.routes(up.addresses))
            printed = observing.platform_outputs(run_json, up, INPUTS, Path(scratch))
            pin(release, "platform_fields", surface.fields_of_each(printed))


def pins(release):
    pin(release, "surface", {name: describe() for name, describe in surface.PARTS.items()})
    pin(release, "values", {name: find(INPUTS) for name, find in observing.VALUES.items()})
    with TemporaryDirectory() as scratch:
        printed = observing.command_outputs(run_json, INPUTS, Path(scratch))
    pin(release, "command_fields", surface.fields_of_each(printed))


STEPS = (inputs, sweeps, dinov2, platform, outputs, answers, pins)

if __name__ == "__main__":
    number, *wanted = sys.argv[1:]
    os.environ |= {"ROVEBENCH_CACHE": str(WRITTEN_IN / "cache"), "OMP_NUM_THREADS": "1"}
    Release(number).folder.mkdir(exist_ok=True)
    WRITTEN_IN.mkdir(exist_ok=True)
    os.chdir(WRITTEN_IN)  # MLflow stores the working folder
    for step in STEPS:
        if not wanted or step.__name__ in wanted:
            step(Release(number))
