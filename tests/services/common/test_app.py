import re

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from rovebench_evaluation import app as evaluation
from rovebench_evaluation.settings import EvaluationSettings
from rovebench_phylogeny import app as phylogeny
from rovebench_phylogeny.settings import PhylogenySettings
from rovebench_service.database import Database
from tests.services.replicas import AUTHORIZED, TOKEN, migrated

MATRIX = {"taxa": ["a", "b"], "values": [[1], [2]]}


@pytest.fixture
def serve(tmp_path):
    def start(service=phylogeny, kind=PhylogenySettings, url=None, **settings):
        url = url or migrated(f"sqlite:///{tmp_path}/platform.db", service.SCHEMA)
        settings = kind(database_url=url, service_token=f"{TOKEN}\n", **settings)
        return TestClient(service.create_app(settings, Database(url, service.SCHEMA)))

    return start


@pytest.mark.parametrize(
    ("service", "kind", "settings"),
    [
        (phylogeny, PhylogenySettings, {}),
        (evaluation, EvaluationSettings, {"phylogeny_url": "http://127.0.0.1:1"}),
    ],
)
def test_only_health_and_the_description_are_public(serve, service, kind, settings):
    http = serve(service, kind, **settings)
    page = http.get("/docs").text
    assert not re.search("<script|//", page)
    public = set()
    for path, operations in http.get("/openapi.json").json()["paths"].items():
        for method in operations:
            assert f"{method.upper()} {path}" in page
            for token in ("", "Bearer", f"Bearer {TOKEN}x", f"Basic {TOKEN}", b"Bearer \xe9"):
                answer = http.request(method, path, headers={"Authorization": token}, content="{")
                if answer.status_code != 401:
                    public.add(path)
    assert public == {"/healthz", "/readyz"}


def test_a_large_body_is_refused_whether_or_not_it_declares_its_length(serve):
    http = serve(max_upload_mb=0.001)
    body = b" " * 2000
    for content in (body, iter([body])):
        answer = http.post("/v1/jobs", content=content, headers=AUTHORIZED)
        assert answer.status_code == 413
        assert "limit of 0.001 MB" in answer.json()["detail"]
    assert http.post("/v1/jobs", json=MATRIX, headers=AUTHORIZED).status_code == 202


def test_the_rate_limit_spares_probes_and_other_clients(serve):
    http = serve(requests_per_minute=3)
    answers = [http.get("/v1/service", headers=AUTHORIZED) for _ in range(4)]
    assert [answer.status_code for answer in answers] == [200, 200, 200, 429]
    assert 0 < int(answers[-1].headers["Retry-After"]) <= 60
    assert http.get("/readyz").status_code == 200
    assert TestClient(http.app, client=("127.0.0.2", 1)).get("/docs").status_code == 200


def test_metrics_count_requests_by_route_and_jobs_by_state(serve):
    http = serve()
    job = http.post("/v1/jobs", json=MATRIX, headers=AUTHORIZED).json()
    for job_id in (job["id"], job["id"], "0" * 32):
        http.get(f"/v1/jobs/{job_id}", headers=AUTHORIZED)
    families = text_string_to_metric_families(http.get("/metrics", headers=AUTHORIZED).text)
    values = {(one.name, *one.labels.values()): one.value for f in families for one in f.samples}
    assert values["rovebench_requests_total", "GET", "/v1/jobs/{id}", "200"] == 2
    assert values["rovebench_requests_total", "GET", "/v1/jobs/{id}", "404"] == 1
    assert values["rovebench_jobs", "queued"] == 1


def test_a_database_that_is_not_migrated_makes_the_service_unready(serve, postgres):
    http = serve(url=postgres.new_database())
    assert http.get("/healthz").status_code == 200
    for answer in (http.get("/readyz"), http.post("/v1/jobs", json=MATRIX, headers=AUTHORIZED)):
        assert answer.status_code == 503
        assert "migrate" in answer.json()["detail"]


def test_input_that_would_go_unread_is_refused(serve):
    trees = serve()
    scores = serve(evaluation, EvaluationSettings, phylogeny_url="http://127.0.0.1:1")

    def refusal(http, path, **body):
        answer = http.post(path, headers=AUTHORIZED, **body)
        assert answer.status_code == 422
        return answer.json()["detail"]

    def twice(field):
        return [(field, (name, "a,1\nb,2\n")) for name in ("first", "second")]

    assert "no query parameter 'engine'" in refusal(trees, "/v1/jobs?engine=nj", json=MATRIX)
    assert "threads: Extra" in refusal(
        trees, "/v1/jobs", json=MATRIX | {"settings": {"threads": 2}}
    )
    assert "'matrix' is given 2 times" in refusal(trees, "/v1/matrix-files", files=twice("matrix"))
    assert "'embeddings' is given 2" in refusal(scores, "/v1/jobs", files=twice("embeddings"))


def test_too_many_rows_are_refused_before_they_are_parsed(serve):
    unfinished = b'{"values":[' + b"[]," * 50_000
    answer = serve().post("/v1/jobs", content=unfinished, headers=AUTHORIZED)
    assert "more rows or names than the limit of 2,000 taxa" in answer.json()["detail"]
