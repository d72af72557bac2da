"""The recommendation keeps its promise where the truth is known. Run with `-s` to see the figures."""

import pytest

from tests.calibration.simulation import simulate


@pytest.fixture(scope="module")
def trials():
    return [simulate(seed) for seed in range(1_000)]


def share(label, outcomes):
    assert len(outcomes) >= 100
    print(f"\n{label}: {sum(outcomes)} of {len(outcomes)}")
    return sum(outcomes) / len(outcomes)


def breaks_budget(world, threshold):
    return threshold is not None and bool(world.true_error(threshold) > world.budget)


def test_the_recommended_threshold_seldom_breaks_the_budget(trials):
    assert share("broken", [breaks_budget(world, found.recommended) for world, found in trials]) <= 0.05


@pytest.mark.parametrize("kind", ["just over everywhere", "just over at one threshold"])
def test_nor_does_it_when_the_truth_sits_at_the_budget(trials, kind):
    broken = [breaks_budget(world, found.recommended) for world, found in trials if world.kind == kind]
    assert share(f"broken, {kind}", broken) <= 0.05


def test_trusting_the_estimate_alone_would_break_it(trials):
    def lowest_that_looks_fine(world, found):
        return next((at.threshold for at in found.curve if at.error is not None and at.error <= world.budget), None)

    broken = [breaks_budget(world, lowest_that_looks_fine(world, found)) for world, found in trials]
    assert share("broken by the estimate alone", broken) > 0.05


def test_a_threshold_is_mostly_recommended_when_there_is_room_to_spare(trials):
    advised = [found.recommended is not None for world, found in trials if world.has_room_to_spare]
    assert share("recommended, with room to spare", advised) > 0.5


def test_the_interval_holds_the_true_accuracy(trials):
    held = [
        bool(found.accuracy_interval.low <= 1 - world.true_error(0) <= found.accuracy_interval.high)
        for world, found in trials
    ]
    assert share("accuracy within its interval", held) >= 0.95
