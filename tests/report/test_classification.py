import pytest

from rovebench.report.sweep.classification import background_verdicts
from rovebench.report.sweep.published import published_figure
from tests.report.results import results_with


@pytest.mark.parametrize(
    ("whole", "background", "verdict"),
    [(0.9, 0.6, "leak"), (0.9, 0.3, "clean"), (0.3, 0.3, "inconclusive")],
)
def test_verdicts(whole, background, verdict):
    runs = [
        {"method": shown, "split": "test", "top_1": top, "top_5": 1}
        | {"settings": {"rank": "species", "backbone": "net", "shown": shown}}
        for shown, top in (("whole", whole), ("background", background))
    ]
    chance = {"method": "chance", "split": "test", "rank": "species", "top_1": 0.25, "top_5": 1}
    results = results_with(runs, [chance], split_sizes={"test": 100})
    assert [found.model_dump() for found in background_verdicts(results)] == [
        {"rank": "species", "backbone": "net", "verdict": verdict}
    ]


def test_published_figures_are_found_by_method_group_and_score():
    assert published_figure("table3", "resnet50", "genus", "top_1") == "98.2 ± 0.4"
    assert published_figure("table4", "lifted", "val", "align_paper") == "10.5 ± 0.7"
    assert published_figure("table4", "random trees", "test", "nmi") == ""
