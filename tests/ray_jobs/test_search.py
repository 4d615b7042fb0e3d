"""A real search in which one candidate diverges and one is stopped, watched by strace."""

import ipaddress
import re

import pytest


@pytest.fixture(scope="module")
def search(sweep, tinted_photos, program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    # Nothing but rovebench itself keeps Ray and MLflow at home here.
    unset = ["RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "GLOO_SOCKET_IFNAME"]
    unset += ["MLFLOW_DISABLE_TELEMETRY", "DO_NOT_TRACK", "CI", "PYTEST_CURRENT_TEST"]
    before = ["env", *(f"--unset={name}" for name in unset), f"HOME={folder}", program("strace")]
    before += ["-f", "-qq", "--seccomp-bpf", "-e", "trace=connect,bind", "-o", folder / "calls"]
    settings = {"loss": "margin", "learning_rate": "1e-3,1e30,1e-9", "early_stopping": True}
    return sweep(
        folder / "out",
        before=before,
        concurrent_trials=1,
        epochs=20,
        data=tinted_photos,
        precision="fp32",
        **settings,
    )


def rate(row):
    return row["settings"]["learning_rate"]


def test_a_trial_that_diverges_is_reported_and_the_others_go_on(search):
    (failure,) = search.results["failures"]
    assert rate(failure) == 1e30
    assert re.search(r"became (nan|NaN).*--learning-rate", failure["error"])
    assert failure["error"] in search.stdout
    assert failure["error"] in (search.out / "report.html").read_text()
    assert search.code == 1
    assert "Traceback" not in search.stderr


def test_a_poor_candidate_is_stopped_and_only_the_winner_meets_test(search):
    (stopped,) = search.results["stopped"]
    assert rate(stopped) == 1e-9
    assert stopped["epoch"] < 20
    rows = [(rate(row), row["seed"], row["split"]) for row in search.results["runs"]]
    assert rows == [(1e-3, 0, "val"), (1e-3, 0, "test"), (1e-3, 1000, "val")]
    assert len(list(search.out.glob("trials/margin*/test.npz"))) == 1
    assert "Chosen for margin: learning_rate 0.001" in search.stdout


def test_without_a_reference_tree_losses_are_ranked_by_retrieval(search):
    assert "MAP@R %" in search.stdout
    assert {row["align"] for row in search.results["runs"]} == {None}
    assert {row["method"] for row in search.results["controls"]} == {"untrained backbone"}


def test_a_local_sweep_contacts_and_listens_on_loopback_alone(search):
    calls = (search.out.parent / "calls").read_text()
    found = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', calls))
    addresses = {ipaddress.ip_address(text.removeprefix("::ffff:")) for text in found}
    assert addresses
    assert [address for address in addresses if not address.is_loopback] == []
