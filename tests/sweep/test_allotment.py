import pytest

from rovebench.errors import InputError
from rovebench.workflows.sweep.allotment import allot
from rovebench.workflows.sweep.config import SweepConfig


@pytest.mark.parametrize(
    ("node", "settings", "expected"),
    [
        ({"CPU": 1}, {}, (1, 1, 0, 1)),
        ({"CPU": 2}, {}, (1, 1, 0, 2)),
        ({"CPU": 2}, {"workers": 4}, (1, 0.5, 0, 1)),
        ({"CPU": 64}, {}, (8, 8, 0, 8)),
        ({"CPU": 32, "GPU": 8}, {}, (4, 4, 1, 12)),
        ({"CPU": 32, "GPU": 8}, {"workers": 4}, (4, 4, 1, 3)),
        ({"CPU": 16, "GPU": 1}, {"gpus_per_worker": 0.25}, (4, 4, 0.25, 6)),
        ({"CPU": 16, "GPU": 1}, {"gpus_per_worker": 0}, (8, 8, 0, 2)),
    ],
)
def test_how_a_machine_is_shared_out(node, settings, expected):
    share = allot(SweepConfig(data="a", out="b", **settings), [node])
    assert (share.threads, share.cpus, share.gpus, share.concurrent_trials) == expected


def test_a_trial_that_this_machine_can_never_run_is_refused():
    with pytest.raises(InputError, match="needs 2 GPUs; this machine has 1"):
        allot(SweepConfig(data="a", out="b", workers=2), [{"CPU": 8, "GPU": 1}])


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ([{}, {"CPU": 32, "GPU": 8}], (4, 12)),
        ([{"CPU": 32}, {"CPU": 4, "GPU": 1}], (2, 2)),
        ([{"CPU": 64, "GPU": 4}, {"CPU": 16, "GPU": 8}], (2, 18)),
        ([{}, {"CPU": 8}, {"CPU": 8}], (4, 4)),
    ],
)
def test_on_a_cluster_every_gpu_gets_a_worker_that_fits_its_node(nodes, expected, caplog):
    share = allot(SweepConfig(data="a", out="b", ray_address="auto"), nodes)
    assert (share.cpus, share.concurrent_trials) == expected
    assert not caplog.text


def test_a_cluster_that_must_grow_first_gets_a_warning(caplog):
    share = allot(SweepConfig(data="a", out="b", ray_address="auto", gpus_per_worker=1), [{}])
    assert (share.gpus, share.concurrent_trials) == (1, 1)
    assert "waits for the cluster to grow" in caplog.text


def test_a_sweep_on_cpus_does_not_count_on_nodes_with_gpus():
    config = SweepConfig(data="a", out="b", ray_address="auto", gpus_per_worker=0)
    share = allot(config, [{"CPU": 4}, {"CPU": 64, "GPU": 8}])
    assert (share.threads, share.concurrent_trials) == (2, 2)
