import math
from collections import Counter
from unittest.mock import patch

import pytest

from rovebench.errors import InputError
from rovebench.methods.networks.backbones import Architecture, Backbone
from rovebench.storage import Storage
from rovebench.tracking.records import TrialRecord
from rovebench.tracking.sweep_folder import SweepFolder, open_sweep
from rovebench.workflows.sweep.config import SweepConfig
from rovebench.workflows.sweep.lineup import line_up
from rovebench.workflows.sweep.schedule import Schedule

BACKBONE = Backbone(Architecture("resnet18", {}, (0.5,) * 3, (0.5,) * 3), None, "random")
BEST_RATE = {"triplet": 1e-4, "margin": 1e-2, None: 1}
SCORING = {"tree_engine": "native", "tree_moves": None}
GRID = {"learning_rate": "1e-4,1e-3,1e-2"}
RANGE = {"learning_rate": "1e-6:1", "search_trials": 12}


def outcome(trial):
    score = -abs(math.log10(trial.recipe.learning_rate / BEST_RATE[trial.recipe.loss]))
    curves = [{"epoch": 0, "val_map_at_r": 9}, {"epoch": 1, "val_map_at_r": score}]
    return TrialRecord(trial=trial, status="finished", curves=curves, scoring=SCORING)


def play(path, *, most=math.inf, at_once=1, outcome=outcome, **settings):
    """Go through a schedule with made-up outcomes, and return the trials that it started."""
    config = SweepConfig(data="a", out="b", loss="triplet,margin", **{"seeds": 2} | settings)
    folder = SweepFolder(Storage(str(path)))
    state = open_sweep(folder, folder, config.identity())
    with patch("rovebench.workflows.sweep.entrants.fetch_backbone", return_value=BACKBONE):
        schedule = Schedule(config, line_up(config), folder, state)
    started, running = [], []
    while (schedule.has_work() or running) and len(started) - len(running) < most:
        while len(running) < at_once and (trial := schedule.next_trial()):
            started.append(trial)
            running.append(trial)
        folder.save_record(record := outcome(running.pop(0)))
        schedule.complete(record)
    return started


def rates(trials, stage, loss):
    return [t.recipe.learning_rate for t in trials if (t.stage, t.recipe.loss) == (stage, loss)]


def test_without_a_search_each_loss_runs_each_seed_beside_the_control(tmp_path):
    labels = [trial.label for trial in play(tmp_path)]
    seeds = [f"{loss} seed {seed}" for seed in (0, 1) for loss in ("triplet", "margin")]
    assert labels == ["untrained backbone", *seeds]


@pytest.mark.parametrize("at_once", [1, 5, 100])
def test_a_grid_sees_validation_alone_and_each_winner_gets_fresh_seeds(tmp_path, at_once):
    trials = play(tmp_path, at_once=at_once, **GRID)
    assert len({trial.id for trial in trials}) == len(trials) == 1 + 2 * (3 * 2 + 2)
    for loss in ("triplet", "margin"):
        assert Counter(rates(trials, "search", loss)) == {1e-4: 2, 1e-3: 2, 1e-2: 2}
        assert rates(trials, "final", loss) == [BEST_RATE[loss]] * 2
    kinds = {(trial.stage, trial.splits, trial.seed) for trial in trials[1:]}
    searched = {("search", ("val",), seed) for seed in (1000, 1001)}
    assert kinds == searched | {("final", ("val", "test"), seed) for seed in (0, 1)}


def test_a_random_search_gives_every_loss_the_same_candidates(tmp_path):
    trials = play(tmp_path, search="random", **RANGE)
    assert rates(trials, "search", "triplet") == rates(trials, "search", "margin")
    assert len(set(rates(trials, "search", "margin"))) == 12


def test_optuna_closes_in_on_each_losss_own_best(tmp_path):
    def late_error(search):
        trials = play(tmp_path / search, search=search, **RANGE | {"search_trials": 24})
        late = [t for t in trials if t.stage == "search"][24:]
        return -sum(outcome(trial).curves[1]["val_map_at_r"] for trial in late) / len(late)

    assert late_error("optuna") < 0.6 * late_error("random")


@pytest.mark.parametrize("search", ["random", "optuna"])
def test_a_small_space_is_tried_once_over(tmp_path, search):
    trials = play(tmp_path, search=search, batch_size="8,16", **GRID)
    assert len({trial.id for trial in trials}) == len(trials) == 1 + 2 * (6 + 2)


@pytest.mark.parametrize("settings", [{}, GRID, {"search": "optuna", **RANGE}])
@pytest.mark.parametrize("stop", [2, 14])
def test_a_continued_sweep_runs_just_what_was_missing(tmp_path, settings, stop):
    parts = play(tmp_path / "a", most=stop, **settings) + play(tmp_path / "a", **settings)
    whole = play(tmp_path / "b", **settings)
    assert sorted(trial.id for trial in parts) == sorted(trial.id for trial in whole)
    assert play(tmp_path / "a", **settings) == []


@pytest.mark.parametrize("status", ["failed", "stopped"])
def test_a_candidate_that_did_not_finish_never_wins_even_later(tmp_path, status):
    def best_falls_short(trial):
        hit = trial.recipe.learning_rate == BEST_RATE[trial.recipe.loss]
        return outcome(trial).model_copy(update={"status": status} if hit else {})

    assert rates(play(tmp_path, outcome=best_falls_short, **GRID), "final", "margin") == [1e-3] * 2
    # Test has been scored, so the choice stands.
    assert {trial.stage for trial in play(tmp_path, **GRID)} <= {"search"}


def test_failed_trials_are_tried_again_by_the_next_command(tmp_path):
    def margin_fails(trial):
        return outcome(trial).failed("no") if trial.recipe.loss == "margin" else outcome(trial)

    config = {"seeds": 1, **GRID}
    with_failures = play(tmp_path, outcome=margin_fails, at_once=99, **config)
    assert rates(with_failures, "final", "margin") == []
    assert [trial.stage for trial in play(tmp_path, **config)] == ["search"] * 3 + ["final"]


def test_other_tree_moves_send_every_trial_back_to_be_scored(tmp_path):
    first, again = play(tmp_path, **GRID), play(tmp_path, tree_moves=5000, **GRID)
    assert sorted(trial.id for trial in again) == sorted(trial.id for trial in first)


def test_early_stopping_takes_one_seed_for_each_candidate(tmp_path):
    assert rates(play(tmp_path, early_stopping=True, **GRID), "search", "margin") == [
        1e-4,
        1e-3,
        1e-2,
    ]


class TestGuards:
    def test_other_settings_are_refused_by_name(self, tmp_path):
        play(tmp_path, most=1)
        with pytest.raises(InputError, match="epochs: was 150, is now 3"):
            play(tmp_path, epochs=3)

    @pytest.mark.parametrize("name", ["results.json", "report.html", "checkpoints", "trials"])
    def test_files_of_unknown_origin_are_neither_replaced_nor_adopted(self, tmp_path, name):
        (tmp_path / name).write_text("mine")
        with pytest.raises(InputError, match=f"already holds {name}"):
            play(tmp_path)

    @pytest.mark.parametrize(
        ("content", "message"), [('{"format_version": 2}', "newer rovebench"), ("{", "damaged")]
    )
    def test_a_state_that_cannot_be_read_is_left_alone(self, tmp_path, content, message):
        (tmp_path / "sweep.json").write_text(content)
        with pytest.raises(InputError, match=message):
            play(tmp_path)
        assert (tmp_path / "sweep.json").read_text() == content

    def test_a_sweep_begun_with_other_storage_is_not_begun_again(self, tmp_path):
        out, first, second = (SweepFolder(Storage(str(tmp_path / name))) for name in "abc")
        open_sweep(first, out, {})
        for folder in (second, out):
            with pytest.raises(InputError, match="--storage"):
                open_sweep(folder, out, {})
