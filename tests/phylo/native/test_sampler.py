import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rovebench
from rovebench.phylo.engines.inference import infer_tree
from rovebench.phylo.engines.native import sampler
from rovebench.phylo.engines.native.chains import Chains
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.traits import TraitMatrix
from tests.phylo.posteriors import clades_of, names, reference, simulated


def square(traits):
    """Four taxa at the corners of a square: joining rows and joining columns fit equally well."""
    corners = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
    return TraitMatrix(tuple("abcd"), np.pad(corners, ((0, 0), (0, traits - 2))))


def test_a_seed_has_one_result_on_any_number_of_threads():
    matrix = simulated(10, 30)
    one, three, other = (
        infer_tree(matrix, InferenceSettings(seed=seed, threads=threads))
        for seed, threads in [(5, 1), (5, 3), (6, 1)]
    )
    assert (one.clades, one.moves) == (three.clades, three.moves)
    np.testing.assert_array_equal(one.trace.log_likelihood, three.trace.log_likelihood)
    assert one.clades != other.clades


@pytest.mark.parametrize("moves", [5_000, 100_000, 1_000_000])
def test_a_fixed_length_is_kept_whether_or_not_the_chains_agree(moves):
    reports = []
    sample = infer_tree(simulated(6, 8), InferenceSettings(moves=moves), on_progress=reports.append)
    assert 0.99 * moves <= sample.moves <= moves
    done = [report.moves for report in reports]
    assert done == sorted(done)
    assert (done[-1], reports[-1].most_moves) == (sample.moves, moves)


@pytest.mark.parametrize("moves", [1, 5_000])
def test_a_short_run_says_that_it_did_not_converge(moves, caplog):
    sample = infer_tree(reference("moths22")[0], InferenceSettings(moves=moves))
    assert not sample.converged
    assert "NOT CONVERGED" in caplog.text


@pytest.mark.slow
def test_heating_finds_both_modes_where_cold_chains_are_stuck():
    matrix, settings = square(128), InferenceSettings(seed=1)
    with ThreadPoolExecutor(1) as pool:
        chains = Chains(matrix, settings, pool, budget=10**9)
        sampler.cool(chains)
        assert not chains.draw(1000, thinning=2, powers=sampler.COLD).diagnostics.clades_agree()
    sample = infer_tree(matrix, settings)
    assert sample.converged
    assert clades_of(sample)["a", "b"] == pytest.approx(0.5, abs=0.04)
    assert clades_of(sample)["a", "c"] == pytest.approx(0.5, abs=0.04)


def test_chains_that_stay_in_different_modes_stop_at_the_cap_unconverged(monkeypatch):
    monkeypatch.setattr(sampler, "move_cap", lambda matrix: 1_000_000)
    sample = infer_tree(square(100_000), InferenceSettings(chains=16))  # so that both are found
    assert not sample.converged
    assert sample.diagnostics.clade_gap == 1
    assert sample.diagnostics.r_hat < 1.01  # the modes differ in their clades alone
    assert 990_000 < sample.moves <= 1_000_000


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_sharp_traits_that_are_not_brownian_converge(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(20, 5))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    assert infer_tree(TraitMatrix(names(20), np.pad(points, ((0, 0), (0, 123))))).converged


@pytest.mark.slow
def test_compiled_code_is_cached_when_the_package_cannot_be_written_to(tmp_path):
    package = tmp_path / "rovebench"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(rovebench.__file__).parent, package, ignore=ignore)
    (
        package / "phylo/engines/native/__pycache__"
    ).touch()  # unlike permissions, this stops root too
    script = """if True:
        import numpy as np
        from rovebench.phylo.engines.inference import TraitMatrix, infer_tree
        from rovebench.phylo.engines.native.sweeps import advance
        infer_tree(TraitMatrix(("a", "b", "c"), np.eye(3)))
        print(len(advance.stats.cache_hits), advance.py_func.__closure__[0].cell_contents)
    """
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_CACHE_DIR": ""}

    def run(code):
        command = [sys.executable, "-c", code]
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | home).split()

    (first_hits, key), (second_hits, _) = run(script), run(script)
    assert (first_hits, second_hits) == (b"0", b"1")
    with (package / "phylo/engines/native/regraft.py").open("a") as source:
        source.write("# another version\n")
    assert run(script.replace("infer_tree(Trait", "(Trait"))[1] != key


def test_traits_with_errors_are_heated_only_after_a_second_cold_round(monkeypatch):
    draw, found = Chains.draw, []

    def noted(self, count, *, thinning, powers):
        found.append((count * thinning, len(powers)))
        return draw(self, count, thinning=thinning, powers=powers)

    monkeypatch.setattr(Chains, "draw", noted)
    stuck = replace(square(100_000), errors=np.zeros(4))
    infer_tree(stuck, InferenceSettings(seed=1, chains=16, moves=2_600_000))
    assert found[20:23] == [(2000, 1), (4000, 1), (200, 8)]  # after cooling: sweeps and rungs
