import random
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from rovebench.errors import InputError
from rovebench.methods.networks.backbones import Architecture, Backbone
from rovebench.workflows.sweep.config_file import read_config
from rovebench.workflows.sweep.lineup import line_up
from rovebench.workflows.sweep.preflight import _few_steps
from rovebench.workflows.sweep.settings import places
from tests.methods.own import written


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    def fetch(name, **_):
        return Backbone(Architecture(name, {}, (0,) * 3, (1,) * 3), None, f"{name}@0")

    monkeypatch.setattr("rovebench.workflows.sweep.entrants.fetch_backbone", fetch)


@pytest.fixture
def read(tmp_path):
    def read(text, **flags):
        (tmp_path / "study.yaml").write_text(f"data: a\nout: b\n{text}")
        return read_config(tmp_path / "study.yaml", flags)

    return read


def test_a_variant_is_a_row_only_where_it_applies(read):
    text = "loss: triplet\nmethod: resnet18\nbackbone: [resnet18, dinov2]\ntrained_stages: 0,all\n"
    found = line_up(read(text + "image_size: [112, 224]"))
    rows = {
        f"triplet-{backbone}-{word}-{size}px": (backbone, stages, size)
        for backbone in ("resnet18", "dinov2")
        for word, stages in (("head", 0), ("allstages", None))
        for size in (112, 224)
    } | {f"resnet18-{size}px": ("resnet18", None, size) for size in (112, 224)}
    recipes = {name: each.recipe for name, each in found.entrants.items()}
    assert {n: (r.backbone, r.trained_stages, r.image_size) for n, r in recipes.items()} == rows
    assert found.control_of == {n: f"untrained {b}-{size}px" for n, (b, _, size) in rows.items()}
    assert list(found.controls_to_run) == ["untrained dinov2-112px", "untrained dinov2-224px"]
    assert found.candidates == 0


def test_the_ready_study(tmp_path):
    config = read_config(Path("study"), {"out": "b"})
    found = line_up(config)
    assert (config.data, config.protocol) == (("moths", "swallowtails", "fishes"), "standard-2")
    recipes = [each.recipe for each in found.entrants.values() if each.recipe.loss]
    kinds = [(r.backbone, r.trained_stages, r.image_size) for r in recipes]
    assert kinds == 7 * [("dinov2", 0, 224)] + 2 * [("resnet18", None, 96)]
    assert {"dinov2", "resnet18", "dinov2-parts"} <= {*found.entrants}
    assert not found.controls_to_run
    assert read_config(Path("study"), {"out": "b", "data": "x,y"}).data == ("x", "y")


def test_an_entry_overrides_its_file_and_a_flag_overrides_both(read, tmp_path):
    written(tmp_path)
    text = """epochs: 5
seeds: 4
set: {power: 3.0}
method:
  - triplet
  - {loss: triplet, name: short, epochs: 2, seeds: 1}
  - {method: "mine.py:Colours", suffix: long, set: {steps: 9}}
"""
    for flags, epochs, steps in (({}, (5, 2), 9), ({"epochs": 7, "set": ["steps=4"]}, (7, 7), 4)):
        plain, short, own = line_up(read(text, **flags)).entrants.values()
        assert [each.name for each in (plain, short, own)] == ["triplet", "short", "Colours-long"]
        assert (plain.recipe.epochs, short.recipe.epochs) == epochs
        assert (plain.config.seeds, short.config.seeds) == (4, 1)
        assert (own.recipe.arguments["power"], own.recipe.arguments["steps"]) == (3, steps)
    assert read(text).identity() != read(text.replace("epochs: 2", "epochs: 3")).identity()


UNEQUAL = "method: [{loss: triplet, batch_size: [8, 16]}, {loss: margin, batch_size: [8, 16, 32]}]"


def test_a_random_search_is_cut_to_the_smallest_space(read):
    assert line_up(read(UNEQUAL, search="random")).candidates == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (UNEQUAL, "same search budget, but triplet has 2 settings to try, and margin has 3"),
        ("method: [{loss: triplet, search_trials: 3}]", "search_trials is the same for all"),
        ("method: [{epochs: 3}]", "needs a method or a loss"),
        ("method: [{loss: triplet, epoch: 3}]", "Did you mean epochs"),
        ("method: [{loss: triplet, epochs: many}]", "epochs: .*'many'"),
        ("method: [{loss: [triplet, margin], name: x}]", "suffix"),
        ("method: [{method: {loss: triplet}}]", "cannot hold other entries"),
        ("method: [triplet, {loss: triplet, epochs: 3}]", "Two rows .* named triplet"),
        ("method: [{loss: triplet, name: Random trees}]", "Two rows"),
        ("method: [triplet, {method: resnet18, batch_size: [8, 16]}]", "use for batch_size"),
        ("method: [{method: resnet18, set: {powr: 2}}]", "No method takes the setting powr"),
        ("method: [{method: resnet18, backbone: dinov2}]", "no use for the backbone"),
        ("folds: 3\nprotocol: standard-1", "standard-1 has no folds"),
        ("image_size: 32,32", "twice"),
    ],
)
def test_what_cannot_be_lined_up(read, text, message):
    with pytest.raises(InputError, match=message):
        line_up(read(text))


@pytest.mark.parametrize(
    ("flags", "protocol"),
    [({}, "standard-1"), ({"folds": 4}, "standard-2"), ({"data": "a,b"}, "standard-2")],
)
def test_only_a_study_has_the_new_protocol_by_default(read, flags, protocol):
    assert read("", **flags).protocol == protocol


def test_the_environment_chooses_no_engine_for_standard_2(read, monkeypatch):
    monkeypatch.setenv("ROVEBENCH_TREE_ENGINE", "nj")
    assert [read("").tree_engine, read("folds: 3").tree_engine] == ["nj", "native"]


def test_commas_part_datasets_but_not_the_name_of_a_folder(tmp_path, read):
    folders = ["moths, 2020", "a,b,c", "plain", "x,/y"]
    for folder in folders:
        (tmp_path / folder).mkdir(parents=True)
    rng = random.Random(0)
    for _ in range(50):
        chosen = rng.sample([*folders, "fishes"], rng.randint(1, 5))
        assert places(rng.choice([",", ", "]).join(chosen), tmp_path) == chosen
    assert read("", data=str(tmp_path / "a,b,c")).protocol == "standard-1"


@pytest.mark.parametrize(
    ("photos", "given", "advice"),
    [
        (399, {"batch_size": 32, "epochs": 4, "learning_rate": 3e-4}, {"epochs": "15"}),
        (58, {"batch_size": 32, "epochs": 15, "learning_rate": 1e-4}, {"epochs": "50"}),
        (399, {}, {"batch_size": "32", "learning_rate": "0.0001"}),
    ],
)
def test_the_advice_on_few_steps_names_only_changes_and_they_suffice(read, photos, given, advice):
    dataset = SimpleNamespace(name="a", photos_of=lambda split: range(photos))

    def warning(**flags):
        return _few_steps(*line_up(read("loss: triplet", **flags)).entrants.values(), dataset)

    flags = re.findall(r"--([\w-]+) ([\d.]+)", warning(**given))
    assert {name.replace("-", "_"): value for name, value in flags} == advice
    assert warning(**given | advice) is None
