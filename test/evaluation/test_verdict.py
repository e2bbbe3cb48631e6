"""The verdict, and the differences between two models."""

import pytest

from evseg_ros.offline.evaluation.figures import FIGURES
from evseg_ros.offline.evaluation.tables import TableCell, tabulate
from evseg_ros.offline.evaluation.verdict import judge

COUNTS = {"objects": 2, "new_ids_per_s": 0}


def model(overlap_f=0.8, miou=0.8, trained_on=None, **inputs):
    return {
        "overall": COUNTS | {"overlap_f": overlap_f, "miou": miou, "above_75": 90},
        "by_input": {name: {"overlap_f": score} for name, score in inputs.items()},
        "trained_on": trained_on,
        "held_out": {},
    }


def verdict(*models, **given):
    usual = {"cases": 9, "errors": [], "thresholds": [], "missed": [], "unrecorded": []}
    return judge(models, **usual | given)


@pytest.mark.parametrize(
    ("overlap_f", "miou", "headline"),
    [
        (0.9, 0.8, "Model A is more accurate"),
        (0.8, 0.7, "Model A is less accurate"),
        (0.805, 0.795, "Models A and B are about as accurate"),
        (0.9, 0.7, "Neither model"),
    ],
)
def test_a_winner_is_named_only_if_the_scores_agree(overlap_f, miou, headline):
    assert verdict(model(overlap_f, miou), model()).headline.startswith(headline)


def test_an_input_that_got_worse_is_named_though_the_model_wins():
    findings = verdict(model(0.9, x=0.95, y=0.6), model(x=0.7, y=0.8)).findings
    assert "better on 1 of the 2 inputs, worse on 1" in findings[0]
    assert findings[1] == "A loses most on y: 0.600 against 0.800."


def test_what_makes_the_figures_unsound_comes_before_a_pass():
    limits, leaky = {"thresholds": ["miou at least 0.5"]}, model(trained_on=["bag"])
    assert verdict(model()).level == "info"
    assert verdict(model(), **limits).level == "pass"
    assert verdict(model(), leaky, **limits).level == "warning"
    assert verdict(leaky, **limits, missed=["miou is low"]).headline.startswith("Fail")
    assert verdict(leaky, **limits, errors=["bag: damaged"]).headline.startswith("Incomplete")


def test_without_labels_it_claims_no_accuracy():
    assert "not measured" in verdict(model() | {"overall": COUNTS}).headline


def test_differences_add_up_and_know_which_way_is_better():
    a = {"miou": 0.9004, "j": 0.5, "id_switches": 3, "grasp_width_mm": 2.0, "objects": 9}
    b = {"miou": 0.7996, "id_switches": 1, "grasp_width_mm": 4.0, "objects": 2}
    (table,) = tabulate("", "", {"bag": [a, b]}, FIGURES)
    assert table.groups["bag"][-1].cells == [
        TableCell("+0.100", "better"),
        TableCell(""),
        TableCell("+2", "worse"),
        TableCell("-2.0", "better"),
        TableCell("+7.0"),
    ]
