import pytest

from rovebench.errors import InputError
from rovebench.methods.networks.backbones import Architecture, Backbone
from rovebench.storage import Storage
from rovebench.tracking.records import TrialRecord
from rovebench.tracking.sweep_folder import SweepFolder, open_sweep
from rovebench.workflows.sweep.config_file import read_config
from rovebench.workflows.sweep.lineup import line_up
from rovebench.workflows.sweep.schedule import Schedule
from tests.methods.own import PROBE, written


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    def fetch(name, **_):
        return Backbone(Architecture(name, {}, (0,) * 3, (1,) * 3), None, f"{name}@0")

    monkeypatch.setattr("rovebench.workflows.sweep.entrants.fetch_backbone", fetch)


@pytest.fixture
def trials(tmp_path):
    """Return all the trials of a sweep in which the largest first argument scores best."""

    def play(text="", **flags):
        (tmp_path / "sweep.yaml").write_text(f"data: a\nout: b\nseeds: 2\n{text}")
        config = read_config(tmp_path / "sweep.yaml", flags)
        found, folder = line_up(config), SweepFolder(Storage(str(tmp_path / "out")))
        state = open_sweep(folder, folder, config.identity())
        schedule, started = Schedule(config, found, folder, state), []
        while trial := schedule.next_trial():
            started.append(trial)
            arguments = trial.recipe.arguments or {0: 0}
            score = arguments.get("margin", next(iter(arguments.values())))
            curves = [{"epoch": 1, "val_map_at_r": score}]
            schedule.complete(TrialRecord(trial=trial, status="finished", curves=curves))
        assert len(started) == schedule.size == len({trial.id for trial in started})
        return started

    return play


def test_methods_replace_the_default_losses_and_a_deterministic_one_runs_once(trials):
    found = trials("method: [dinov2-parts, ResNet18, triplet-whitened]")
    assert [trial.label for trial in found] == [
        *("untrained dinov2", "untrained resnet50", "dinov2-parts", "resnet18"),
        *("triplet-whitened seed 0", "triplet-whitened seed 1"),
    ]
    assert [trial.weights for trial in found[1:4]] == ["resnet50@0", "dinov2@0", "resnet18@0"]


def test_a_loss_is_the_same_trial_by_either_flag(trials, tmp_path):
    by_loss = trials(loss="triplet")
    (tmp_path / "out/sweep.json").unlink()
    assert trials(method="triplet") == by_loss


def test_each_method_searches_only_what_it_takes(trials, tmp_path):
    written(tmp_path)
    text = (
        "method: mine.py:Colours, resnet18\nloss: triplet\nbatch size: 8,16,32\nsearch_seeds: 1\n"
    )
    found = trials(text + "set: {Power: [0.5, 2.0, 1.5], centred: yes}", set=["note=007"])
    searched = [trial.name for trial in found if trial.stage == "search"]
    assert sorted(searched) == 3 * ["Colours"] + 3 * ["triplet"]
    (final,) = (t for t in found if (t.name, t.stage) == ("Colours", "final"))
    assert final.recipe.arguments == {"power": 2.0, "steps": 2, "centred": True, "note": "007"}
    assert (final.weights, "batch_size" in final.settings) == ("", False)


@pytest.mark.parametrize(
    ("flags", "epochs", "weights"),
    [({}, 30, "resnet18@0"), ({"epochs": 4, "backbone": "dinov2"}, 4, "dinov2@0")],
)
def test_an_own_class_keeps_its_defaults_unless_a_flag_is_given(
    trials, tmp_path, flags, epochs, weights
):
    last = trials(method=written(tmp_path, PROBE, "Probe"), **flags)[-1]
    assert (last.settings["epochs"], last.recipe.epochs, last.weights) == (epochs, epochs, weights)


def test_a_range_of_an_own_argument(trials, tmp_path):
    flags = {"set": ["power=0.1:10"], "search": "optuna", "search_trials": 6}
    powers = [t.settings["power"] for t in trials(method=written(tmp_path), **flags)[1:]]
    assert (len(set(powers)), powers[-1]) == (6, max(powers))
    assert all(0.1 <= power <= 10 for power in powers)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"set": ["powr=2"]}, "No method takes the setting powr. They take centred, note, power"),
        ({"set": ["power"]}, "is not NAME=VALUE"),
        ({"set": ["power=1", "Power=2"]}, "twice"),
        ({"set": ["power=0,5"]}, "decimal comma"),
        ({"set": ["steps=many"]}, "Cannot set steps to 'many'"),
        ({"set": ["power=nan"]}, "Cannot set power"),
        ({"set": ["steps=1:9"], "search": "random"}, "A range gives fractions"),
        ({"set": ["epochs=2"]}, "No method takes the setting epochs"),
        ({"batch_size": "8,16"}, "None of the methods has a use for batch_size"),
    ],
)
def test_settings_that_cannot_be_used(trials, tmp_path, flags, message):
    with pytest.raises(InputError, match=message):
        trials(method=written(tmp_path), **flags)


def test_a_folder_refuses_another_method_or_an_edited_one(trials, tmp_path):
    trials(loss="triplet")
    with pytest.raises(InputError, match="method: was None"):
        trials(loss="triplet", method="resnet18")
    (tmp_path / "out/sweep.json").unlink()
    trials(method=written(tmp_path))
    with pytest.raises(InputError, match=r"method: was \['Colours@"):
        trials(method=written(tmp_path, edit=("steps=2", "steps=3")))


def test_a_backbone_with_random_weights_needs_seeds(trials):
    labels = [trial.label for trial in trials(method="resnet18", pretrained=False)]
    assert labels == ["untrained backbone", "resnet18 seed 0", "resnet18 seed 1"]


def test_each_loss_searches_its_own_arguments_and_its_miners(trials):
    text = "loss: triplet, arcface, circle\nminer: multi similarity\nsearch_seeds: 1\n"
    text += "set: {margin: [0.1, 0.3], ArcFace.margin: 0.4, circle.m: 0.25}"
    found = trials(text, set=["miner.epsilon=0.2"], optimiser="AdamW", photos_per_species="4")
    assert [t.settings["margin"] for t in found if t.stage == "search"] == [0.1, 0.3]
    final = {trial.name: trial.settings for trial in found if trial.stage == "final"}
    shared = {"optimiser": "adamw", "photos_per_species": 4}
    mined = shared | {"miner": "MultiSimilarityMiner", "miner.epsilon": 0.2}
    assert final["triplet"].items() >= (mined | {"margin": 0.3}).items()
    assert final["CircleLoss"].items() >= (mined | {"m": 0.25}).items()
    assert final["arcface"].items() >= (shared | {"margin": 0.4}).items()
    assert not {"miner", "arguments"} & set(final["arcface"])


def test_the_training_around_a_loss_is_searched(trials):
    text = "loss: circle\nminer: default, BatchHard\nschedule: [constant, cosine]\nsearch: random"
    found = trials(text, set=["gamma=10:100"], search_trials=12)[1:]
    assert len({(t.recipe.miner, t.recipe.schedule) for t in found}) == 4
    assert all(10 < trial.settings["gamma"] < 100 for trial in found)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"set": ["epochs=3"]}, "its own flag, --epochs"),
        ({"set": ["margn=1"]}, "Did you mean margin"),
        ({"set": ["circle.margin=1"]}, "No method takes the setting circle.margin"),
        ({"set": ["miner.epsilon=1"]}, "Give a --miner"),
        ({"set": ["miner.epsilom=1"], "miner": "MultiSimilarity"}, "mean miner.epsilon"),
        ({"set": ["pos_margin=0,5"], "loss": "ContrastiveLoss"}, "decimal comma"),
        ({"miner": "BatchHrd"}, "Did you mean BatchHardMiner"),
        ({"miner": "EmbeddingsAlreadyPackagedAsTriplets"}, "needs batches made of triplets"),
        ({"miner": "BatchHard", "loss": "proxynca"}, "of no use to proxynca"),
        ({"optimiser": "lion"}, "'adam', 'adamw' or 'sgd'"),
        ({"photos_per_species": "2,3"}, "a batch of 112 does not hold"),
    ],
)
def test_settings_of_a_loss_that_cannot_be_used(trials, flags, message):
    with pytest.raises(InputError, match=message):
        trials(**{"loss": "triplet"} | flags)


@pytest.mark.parametrize(
    ("flags", "is_head"),
    [
        ({}, False),
        ({"augment": False}, True),
        ({"protocol": "standard-2"}, True),
        ({"protocol": "standard-2", "augment": True}, False),
    ],
)
def test_a_frozen_backbone_gives_cached_features_except_as_released(trials, flags, is_head):
    assert trials(loss="triplet", trained_stages=0, **flags)[-1].recipe.is_head == is_head
