import os
import shutil
import sys
import time

import numpy as np
import psutil
import pytest

from rovebench.errors import InputError, RovebenchError
from rovebench.phylo.engines.inference import infer_tree
from rovebench.phylo.engines.revbayes import read_runs
from rovebench.phylo.posterior.brownian import log_likelihood, log_prior
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.traits import TraitMatrix
from tests.phylo.posteriors import FOLDER, clades_of, largest_gap, reference, simulated

OUTPUT = FOLDER / "output"


def run(matrix=None, **settings):
    return infer_tree(matrix or simulated(5, 3), InferenceSettings(engine="revbayes", **settings))


def is_gone(pid):
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.05)
    return False


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Put a shell script on the PATH as rb, to fail in ways that the real one does only rarely."""

    def install(body):
        (tmp_path / "rb").write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / "rb").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    return install


class TestRealOutput:
    def test_each_tree_that_is_read_has_the_densities_that_revbayes_logged(self):
        matrix, _ = reference("sim12")
        draws = read_runs([OUTPUT], {taxon: taxon for taxon in matrix.taxa}, count=100)
        plain = [
            log_likelihood(draws.tree(row), matrix, sigma2=draws.sigma2[row]) for row in range(100)
        ]
        assert draws.log_likelihood == pytest.approx(plain, abs=2e-3)
        prior = log_prior(taxa=12, tree_length=draws.tree_length, sigma2=draws.sigma2, birth_rate=1)
        assert prior == pytest.approx(np.loadtxt(OUTPUT / "run.log", skiprows=2)[:, 3], abs=1e-4)

    @pytest.mark.parametrize("name", ["run.trees", "run.log"])
    def test_a_file_cut_short_is_refused(self, name, tmp_path):
        shutil.copytree(OUTPUT, tmp_path / "cut")
        (tmp_path / "cut" / name).write_bytes((OUTPUT / name).read_bytes()[:3000])
        taxa = {taxon: taxon for taxon in reference("sim12")[0].taxa}
        with pytest.raises(RovebenchError, match="without a whole result"):
            read_runs([tmp_path / "cut"], taxa, count=100)

    @pytest.mark.parametrize(
        ("name", "cause"),
        [
            ("missing_file", "Could not find file"),
            ("name_with_parentheses", "Expecting a number"),
            ("syntax_error", "Syntax error while reading"),
        ],
    )
    def test_a_failure_gives_its_cause(self, name, cause, stand_in):
        stand_in(f"cat '{OUTPUT / name}.console.txt'; exit 1")
        with pytest.raises(RovebenchError, match=f"(?s)exit code 1.*{cause}"):
            run()


class TestErrors:
    def test_missing_program(self, monkeypatch, tmp_path):
        monkeypatch.setenv("PATH", str(tmp_path))
        with pytest.raises(InputError, match="not on the PATH"):
            run()

    def test_identical_taxa_are_named_before_the_run(self, stand_in, caplog):
        stand_in("exit 1")
        with pytest.raises(RovebenchError):
            run(TraitMatrix(("a", "b", "c"), np.array([[1.0, 2], [3, 4], [1, 2]])))
        assert "identical traits: a = c." in caplog.text

    def test_success_without_output(self, stand_in):
        stand_in("exit 0")
        with pytest.raises(RovebenchError, match="without a whole result"):
            run()

    @pytest.mark.parametrize(
        ("ending", "limit", "message"),
        [("wait", 1, "time limit of 1 seconds"), ("kill -9 $$", 60, "killed by signal 9")],
    )
    def test_no_process_is_left(self, ending, limit, message, stand_in, tmp_path):
        stand_in(f"sleep 100 & echo $$ $! >> '{tmp_path}/pids'; {ending}")
        with pytest.raises(RovebenchError, match=message):
            run(time_limit=limit, threads=2)
        pids = (tmp_path / "pids").read_text().split()
        assert pids
        assert all(is_gone(int(pid)) for pid in pids)


@pytest.mark.revbayes
class TestRealProgram:
    def test_the_engines_agree_on_missing_values_awkward_names_and_another_birth_rate(self):
        values = reference("weak6")[0].values.copy()
        values[[0, 3], [1, 2]] = np.nan
        matrix = TraitMatrix(("A (b)", "O'x", "a,b:c;", 'q"); quit()', "Aüs [1]", "7"), values)
        theirs = run(matrix, moves=1_500_000, birth_rate=3.0)
        ours = infer_tree(matrix, InferenceSettings(moves=1_000_000, birth_rate=3.0))
        assert theirs.converged
        assert largest_gap(clades_of(theirs), clades_of(ours)) < 0.04
        assert np.median(theirs.trace.sigma2) == pytest.approx(np.median(ours.trace.sigma2), 0.05)
        plain = log_likelihood(theirs.trees[0], matrix, sigma2=theirs.trace.sigma2[0, 0])
        assert theirs.trace.log_likelihood[0, 0] == pytest.approx(plain, abs=1e-3)

    def test_a_seed_has_one_result(self):
        one, same, other = (run(moves=2000, chains=2, seed=seed).clades for seed in (1, 1, 2))
        assert one == same != other

    def test_rb_ends_when_its_caller_is_killed(self, tmp_path):
        command = [sys.executable, "-m", "rovebench", "tree", FOLDER / "moths22.nex"]
        command += ["--engine", "revbayes", "--threads", "1", "--out", tmp_path / "out"]
        with psutil.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}) as caller:
            while not (children := caller.children()) and caller.poll() is None:
                time.sleep(0.1)
            time.sleep(1)
            caller.kill()
        assert is_gone(children[0].pid)
