"""500 real answers give the figures that their publisher gives."""

import csv
import json

import pytest

from decision_ledger.calibration import Tally
from tests.calibration.builders import report
from tests.support.shared import shared_file

ANSWERS = "jev-bench-duplicates.csv"


def to_four_places(published):
    return pytest.approx(published, abs=0.000_050_1)


@pytest.fixture
def answers():
    with shared_file(f"jev-bench/{ANSWERS}").open(encoding="utf-8", newline="") as file:
        return [
            Tally(pick=row["pred"], confidence=float(row["p_top"]), verdict=row["label"], chance=0, drawn=False)
            for row in csv.DictReader(file)
        ]


@pytest.fixture
def published():
    return json.loads(shared_file("jev-bench/expected.json").read_text(encoding="utf-8"))[ANSWERS]


def test_the_scores(answers, published):
    found = report(answers)
    assert (found.basis, found.labelled) == ("census", published["n"])
    for name in ("accuracy", "ece", "auroc"):
        assert getattr(found, name) == to_four_places(published[name])
    assert 2 * found.brier == to_four_places(published["brier_two_class"])


def test_the_bins(answers, published):
    found = [
        (each.low, each.labelled, each.confidence, each.accuracy) for each in report(answers).bins if each.labelled
    ]
    assert found == [
        (each["lo"], each["n"], to_four_places(each["stated"]), to_four_places(each["actual"]))
        for each in published["bins"]
    ]


def test_the_gates(answers, published):
    assert published["gates"]
    for gate in published["gates"]:
        found = report(answers, threshold=gate["threshold"])
        (on_curve,) = (point for point in found.curve if point.threshold == gate["threshold"])
        for point in (found.what_if, on_curve):
            assert {name: getattr(point, name) for name in gate} == to_four_places(gate)
