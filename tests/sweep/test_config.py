from pathlib import Path

import pytest

from rovebench.errors import InputError
from rovebench.workflows.sweep.config import Range, SweepConfig
from rovebench.workflows.sweep.config_file import read_config

CLEAN = """\
data: /photos
out: /runs
loss: [triplet, proxynca]
learning_rate: [1.0e-4, 0.001]
epochs: 10
"""


@pytest.fixture
def read(tmp_path):
    def read(text, **flags):
        path = tmp_path / "sweep.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_config(path, flags)

    return read


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("1.0e-4", "1e-4"),
        CLEAN.replace("learning_rate", "Learning-Rate"),
        CLEAN.replace("learning_rate", "--learning-rate"),
        CLEAN.replace("[triplet, proxynca]", "Triplet, Proxy-NCA"),
        CLEAN.replace("[triplet, proxynca]", "\n  - triplet\n  - proxynca"),
        CLEAN.replace("10", "010"),
        CLEAN.replace("10", "'10'  # a comment"),
        "\ufeff---\n" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.encode("utf-16"),
        CLEAN + "format_version: 1\nprotocol: Standard-1\nchunk_size:\npretrained: yes\n",
    ],
)
def test_a_file_as_people_type_it_reads_like_a_clean_one(read, typed):
    expected = SweepConfig(
        data="/photos",
        out="/runs",
        loss=("triplet", "proxynca"),
        learning_rate=(1e-4, 1e-3),
        epochs=10,
    )
    assert read(typed) == expected


def test_flags_override_the_file_and_its_paths_are_relative_to_it(read, tmp_path):
    config = read(
        "data: photos\nstorage: s3://b/k\nout: x\nepochs: 3\nseeds: 2", out="y", seeds=None
    )
    assert (config.data, config.storage) == ((str(tmp_path / "photos"),), "s3://b/k")
    assert (config.out, config.epochs, config.seeds) == ("y", 3, 2)


def test_home_folders_and_addresses_are_not_taken_as_relative(read, monkeypatch):
    monkeypatch.setenv("HOME", "/home/ana")
    config = read("data: ~/photos\nstorage: gs://b/k\nbackbone: ~/weights", out="~/runs")
    assert (config.data, config.out) == (("/home/ana/photos",), "/home/ana/runs")
    assert (config.storage, config.backbone) == ("gs://b/k", ("/home/ana/weights",))


@pytest.mark.parametrize("typed", ["{low: 1e-5, high: 1e-3}", "1e-5:1e-3"])
def test_ranges(read, typed):
    config = read(f"data: a\nout: b\nsearch: optuna\nweight_decay: {typed}\nbatch_size: 8,16")
    assert config.space == {"weight_decay": Range(low=1e-5, high=1e-3), "batch_size": (8, 16)}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("epocs: 3", "epocs: no such setting. Did you mean epochs"),
        ("Out: c", "line 3 sets out a second time"),
        ("loss: tripplet", "Did you mean triplet"),
        ("loss: [margin, Margin]", "loss: has a value twice"),
        ("loss: []", "needs at least one value"),
        ("epochs: 0", "epochs: Input should be greater than or equal to 1"),
        ("epochs: 2.5", "epochs: Input should be a valid integer"),
        ("epochs:", "epochs: Input should be a valid integer"),
        ("learning_rate: nan", "finite"),
        ("learning_rate: 0,001", "decimal comma"),
        ("learning_rate: 1,5e-4", "decimal comma"),
        ("weight_decay: 0,0004", "decimal comma"),
        ("learning_rate: 1e-5:1e-3", "a range needs search"),
        ("learning_rate: 1e-3:1e-5\nsearch: random", "low must be below high"),
        ("embedding_size: 2,048", "thousands separator"),
        ("tree_engine: nj\ntree_moves: 5000", "nj does not sample"),
        ("batch_size: 8,16\nearly_stopping: true\nsearch_seeds: 2", "search_seeds must be 1"),
        ("batch_size: 33", "multiple of 2"),
        ("batch_size: 8\nworkers: 9", "cannot be shared by 9 workers"),
        ("accumulate: 5", "even parts"),
        ("search: optuna", "nothing to search"),
        ("search_trials: 20\nlearning_rate: [1e-4, 1e-3]", "search_trials"),
        ("workers: 2\ngpus_per_worker: 0.5", "cannot share a GPU"),
        ("protocol: standard", "Use standard-1 or standard-2 or paper-2022"),
        ("format_version: 2", "Upgrade rovebench"),
        ("\tepochs: 3", "line 3"),
        ("loss: &a [*a]", "nests deeper"),
        ("loss: " + "[" * 40_000, "not valid YAML"),
        ("#" * 200_000, "too large"),
    ],
    ids=lambda text: text[:30],
)
def test_faults_are_named_with_the_file(read, line, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(f"data: a\nout: b\n{line}\n")
    assert "sweep.yaml" in str(refusal.value)


def test_all_faults_are_listed_at_once():
    with pytest.raises(InputError, match=r"(?s)Give --out.*Give --data.*seeds"):
        read_config(None, {"seeds": 0})


def test_the_machine_may_change_during_a_sweep_but_not_the_method():
    def identity(**settings):
        return SweepConfig(**{"data": "a", "out": "b"} | settings).identity()

    assert identity(workers=2, chunk_size=8, data="moved") == identity()
    changes = [{"epochs": 3}, {"seeds": 2}, {"split_seed": 1}, {"protocol": "paper-2022"}]
    assert all(identity(**change) != identity() for change in changes)


def test_a_loss_file_is_found_beside_the_settings_and_known_by_its_content(read, tmp_path):
    def losses(code):
        (tmp_path / "mine.py").write_text(code)
        config = read("data: a\nout: b\nloss: triplet, mine.py:Mine")
        assert config.methods["Mine"].source.target == f"{tmp_path}/mine.py:Mine"
        return config.identity()["loss"]

    assert losses("one") == ["triplet", "Mine@7692c3ad3540bb80"]  # by sha256sum
    assert losses("two") != losses("one")


def test_two_losses_of_one_name_are_refused(read, tmp_path):
    (tmp_path / "mine.py").touch()
    with pytest.raises(InputError, match="Two methods are named Triplet"):
        read("data: a\nout: b\nloss: triplet, mine.py:Triplet").identity()


def test_the_platforms_variables_are_defaults(read, monkeypatch):
    monkeypatch.setenv("ROVEBENCH_TREE_ENGINE", "RevBayes")
    monkeypatch.setenv("ROVEBENCH_EVALUATION_URL", "http://evaluation:8002")
    config = read(CLEAN)
    assert (config.tree_engine, config.evaluation_url) == ("revbayes", "http://evaluation:8002")
    config = read(CLEAN, tree_engine="nj", evaluation_url="")
    assert (config.tree_engine, config.evaluation_url) == ("nj", None)


def test_a_ready_file_keeps_its_datasets_name_and_knows_its_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rove-tree-11").mkdir()
    assert read_config(Path("Table4"), {"out": "b"}).data == ("rove-tree-11",)
    with pytest.raises(InputError, match="rovebench classify table3"):
        read_config(Path("table3"), {"out": "b"})
