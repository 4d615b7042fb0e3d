import io
import re
import subprocess
from dataclasses import replace
from pathlib import Path
from random import Random

import httpx
import numpy as np
import pytest

from rovebench.embeddings import Embeddings
from rovebench.errors import InputError
from rovebench.phylo.io.tree_files import format_newick, parse_newick
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.protocols import PAPER_2022, STANDARD_1, STANDARD_2
from rovebench.scores.chance import yule_tree
from rovebench.scores.evaluation import evaluate
from rovebench_evaluation.app import SCHEMA
from rovebench_evaluation.client import EvaluationClient
from rovebench_evaluation.settings import EvaluationSettings
from rovebench_evaluation.stored import read_stored
from tests.servers import s3_client, wait_for
from tests.services.fuzzing import fuzz, statuses
from tests.services.replicas import AUTHORIZED, TOKEN, migrated, plain, replica

SPECIES = [f"Genus{number // 2} species{number}" for number in range(12)]
LABELS = tuple(SPECIES * 4)
VECTORS = np.random.default_rng(0).normal(size=(48, 16)) + np.tile(2 * np.eye(12, 16), (4, 1))
EMBEDDINGS = Embeddings(VECTORS.astype(np.float32), LABELS)
REFERENCE = yule_tree(SPECIES, Random(1))
QUICK = InferenceSettings(moves=4000, seed=2)


def npz(vectors=EMBEDDINGS.vectors, labels=LABELS):
    file = io.BytesIO()
    np.savez_compressed(file, embeddings=vectors, labels=labels)
    return file.getvalue()


@pytest.fixture(scope="module")
def service(postgres, phylogeny_replica, s3, tmp_path_factory):
    url, folder = migrated(postgres.new_database(), SCHEMA), tmp_path_factory.mktemp("evaluation")
    settings = {"phylogeny_url": phylogeny_replica.url, "storage": "s3://lab/platform"}
    settings |= {"max_upload_mb": 10, "max_unpacked_mb": 1, "max_photos": 100, "max_taxa": 12}
    with replica("evaluation", folder, url, variables=s3, **settings) as started:
        yield started


@pytest.fixture(scope="module")
def client(service):
    with EvaluationClient(service.url, TOKEN) as client:
        yield client


@pytest.fixture(scope="module")
def http(service):
    with httpx.Client(base_url=service.url, headers=AUTHORIZED, timeout=60) as http:
        yield http


@pytest.mark.parametrize(
    ("reference", "options"),
    [
        (REFERENCE, {"protocol": STANDARD_1}),
        (
            parse_newick("((Genus0,Genus1),(Genus2,Öther,Genus4));"),
            {"protocol": PAPER_2022, "dataset_species": 20, "genera": {SPECIES[6]: "Öther"}},
        ),
        (parse_newick("(a,b,c);"), {"protocol": STANDARD_1}),
        (None, {"protocol": STANDARD_1}),
    ],
)
def test_the_result_is_the_same_bits_as_in_one_process(client, reference, options):
    served = client.evaluate(EMBEDDINGS, reference, inference=QUICK, **options)
    expected = evaluate(EMBEDDINGS, reference, inference=QUICK, **options)
    assert ("align" in served.scores) == (reference is not None and len(reference.taxa) > 3)
    if served.sample:
        served = replace(served, sample=replace(served.sample, settings=QUICK))  # but for threads
    assert plain(served) == plain(expected)


def test_standard_2_has_the_same_scores_as_in_one_process_and_marks_another_engine(client):
    served = client.evaluate(EMBEDDINGS, REFERENCE, protocol=STANDARD_2)
    assert served.scores == evaluate(EMBEDDINGS, REFERENCE, protocol=STANDARD_2).scores
    assert served.ranked
    by_nj = InferenceSettings(engine="nj")
    assert not client.evaluate(EMBEDDINGS, REFERENCE, protocol=STANDARD_2, inference=by_nj).ranked


def test_the_scores_name_their_model_and_the_species_that_it_had_seen(client, http):
    seen = replace(EMBEDDINGS, model="My net", fitted_species=(SPECIES[0], "Other one"))
    job = client.wait(client.submit(seen, None, protocol=STANDARD_1).id)
    scores = http.get(f"/v1/jobs/{job.id}/scores").json()
    assert scores["model"] == "My net"
    assert scores["departures"] == [
        f"The model was fitted to 1 of the species scored: {SPECIES[0]}."
    ]
    assert scores["departures"][0] in job.warnings[0]


def test_specimens_reach_the_scores(client, http):
    # Each specimen is photographed twice alike, and its nearest other specimen is a stranger.
    angles = np.repeat([0.0, 0.1, 1.0, 1.1, 2.0, 3.0], [2, 2, 2, 2, 1, 1])
    labels = (*["Aus a", "Aus a", "Aus b", "Aus b"] * 2, "Aus c", "indet.")
    vectors = np.column_stack([np.cos(angles), np.sin(angles)])
    rows = Embeddings(vectors, labels, specimens=tuple("1122334456"))
    job = client.wait(client.submit(rows, None, protocol=STANDARD_1).id)
    served = http.get(f"/v1/jobs/{job.id}/scores").json()
    assert (served["undetermined"], served["queries_without_match"]) == (["6"], 1)
    assert served["scores"]["recall_at_1"] == 1
    assert served["scores"]["recall_at_1_other_specimens"] == 0
    assert served["scores"]["queries_without_other_specimen"] == 1


def test_a_repeated_request_gets_the_same_job(client):
    first, again = (client.submit(EMBEDDINGS, None, protocol=STANDARD_1) for _ in range(2))
    assert first.id == again.id != client.submit(EMBEDDINGS, None, protocol=PAPER_2022).id


def test_a_file_in_the_bucket_is_scored_as_it_is_now(client, s3):
    for vectors in (VECTORS, VECTORS[:, :3]):
        s3_client(s3).put_object(Bucket="lab", Key="platform/a b/test.npz", Body=npz(vectors))
        expected = evaluate(Embeddings(vectors, LABELS), None, protocol=STANDARD_1).scores
        for name in ("a b/test.npz", "s3://lab/platform/a b/test.npz"):
            assert client.evaluate(name, None, protocol=STANDARD_1).scores == expected


def test_nothing_outside_the_platforms_folder_is_read(client, s3, phylogeny_replica):
    s3_client(s3).put_object(Bucket="lab", Key="platform2/test.npz", Body=npz())
    s3_client(s3).put_object(Bucket="lab", Key="platform/large.npz", Body=bytes(11 * 2**20))
    outside = ["../platform2/test.npz", "s3://lab/platform2/test.npz", "/lab/platform2/test.npz"]
    faults = dict.fromkeys([*outside, f"{phylogeny_replica.url}/bait"], "not a path within")
    faults |= {"none.npz": "There is no file", "large.npz": "limit of 10 MB"}
    for name, message in faults.items():
        with pytest.raises(InputError, match=message):
            client.submit(name, None, protocol=STANDARD_1)
    assert "bait" not in phylogeny_replica.log.read_text()


def test_a_link_does_not_lead_out_of_a_local_folder(tmp_path):
    (tmp_path / "platform").mkdir()
    (tmp_path / "private").write_text("private")
    (tmp_path / "platform" / "mine").write_text("mine")
    (tmp_path / "platform" / "link").symlink_to(tmp_path / "private")
    settings = EvaluationSettings(
        database_url="", service_token="t", phylogeny_url="", storage=str(tmp_path / "platform")
    )
    assert read_stored("mine", settings) == b"mine"
    with pytest.raises(InputError, match="not a path within"):
        read_stored("link", settings)


def tree_json(parents):
    return ("tree", f'{{"taxa": ["a", "b", "c"], "parents": {parents}}}', "application/json")


THIRTEEN = [f"s{number}" for number in range(13)]
REFUSALS = {
    "^my.npz: .*not a whole .npz": {"embeddings": ("my.npz", b"text")},
    "pickled": {"embeddings": npz(labels=np.array(LABELS, dtype=object))},
    "NaN": {"embeddings": npz(VECTORS * np.nan)},
    "unpacks to more than the limit of 1 MB": {"embeddings": npz(np.zeros((48, 3000)))},
    "101 photos": {"embeddings": npz(np.ones((101, 1)), ["a"] * 101)},
    "16,385 traits": {"embeddings": npz(np.ones((2, 16385)), ["a", "b"])},
    "13 taxa": {"embeddings": npz(np.eye(13), THIRTEEN), "reference": f"({','.join(THIRTEEN)});"},
    "^my.nwk: ": {"reference": ("my.nwk", "((a,b),c")},
    "limit of 8 MB": {"reference": b" " * (8 * 2**20 + 1)},
    "do not form a tree": {"reference": tree_json([3, 3, 4, 3, -1])},
    "exactly one of": {"stored": (None, "test.npz")},
    "Unknown protocol": {"protocol": (None, "mine")},
    "^genera: ": {"genera": (None, "[1]")},
    "no form field 'sead'": {"sead": (None, "1")},
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_input_is_refused_before_it_is_queued(http, message):
    answer = http.post("/v1/jobs", files={"embeddings": npz()} | REFUSALS[message])
    assert answer.status_code == 422
    assert re.search(message, answer.json()["detail"])


def test_input_that_the_phylogeny_service_refuses_is_an_input_error(client):
    collapsed = Embeddings(np.ones((48, 4)), LABELS)
    with pytest.raises(InputError, match="the model has collapsed"):
        client.evaluate(collapsed, REFERENCE, protocol=STANDARD_1, inference=QUICK)


def test_cancelling_also_stops_the_tree_job(client, rb):
    job = client.submit(EMBEDDINGS, REFERENCE, protocol=STANDARD_1)
    wait_for(rb.running)
    client.cancel(job.id)
    wait_for(lambda: not rb.running(), 30)


def test_the_manuals_commands_give_the_scores(service, program, tmp_path):
    (tmp_path / "test.npz").write_bytes(npz())
    (tmp_path / "phylogeny.nwk").write_text(f"\ufeff{format_newick(REFERENCE)}\r\n")
    manual = (Path(__file__).parents[3] / "docs" / "services.md").read_text()
    (command,) = re.findall(r"curl (.*\\\n.*embeddings=@.*)", manual)
    command = f"{program('curl')} {command.replace('http://127.0.0.1:8002', service.url)}"
    variables = {"AUTH": f"Authorization: Bearer {TOKEN}"}
    output = subprocess.check_output(command, shell=True, cwd=tmp_path, env=variables, text=True)
    job = EvaluationClient(service.url, TOKEN).wait(re.search('"id":"(.*?)"', output)[1])
    served = httpx.get(f"{service.url}/v1/jobs/{job.id}/scores", headers=AUTHORIZED).json()
    settings, reference = InferenceSettings(engine="nj"), parse_newick(format_newick(REFERENCE))
    expected = evaluate(EMBEDDINGS, reference, protocol=STANDARD_1, inference=settings)
    assert served["scores"] == expected.scores


def test_schemathesis_finds_no_fault(service, tmp_path):
    earlier = len(statuses(service))
    fuzz(service.url, TOKEN, tmp_path)
    assert {200, 401, 404, 422} <= set(statuses(service)[earlier:])
