import numpy as np
import pytest
from pytest import approx
from scipy.stats import binomtest

from tests.calibration.builders import escalated, report, spot_checked, undrawn


@pytest.mark.parametrize(("right", "wrong"), [(1, 0), (0, 7), (40, 3), (9_000, 1_000)])
def test_a_census_has_the_exact_binomial_interval(right, wrong):
    exact = binomtest(wrong, right + wrong).proportion_ci(0.95, "exact")
    interval = report(escalated(0.9, right, wrong)).curve[0].error_interval
    assert (interval.low, interval.high) == approx((exact.low, exact.high))


def test_it_is_the_lowest_threshold_within_the_budget():
    found = report(escalated(0.9, 1_000, 5), escalated(0.8, 1_000, 30), escalated(0.7, 700, 300))
    assert found.recommended == 0.8
    assert found.recommendation.point == found.curve[1]
    assert found.curve[1].error < found.recommendation.error_bound <= 0.05
    assert found.recommendation.missing is None


def test_it_opens_no_range_that_has_not_been_seen():
    assert report(escalated(0.874, right=1_000)).recommended == 0.87


def test_it_can_split_an_overconfident_models_last_hundredth():
    assert report(escalated(0.99995, 1_000), escalated(0.9992, 700, 300)).recommended == 0.9999


def test_errors_at_the_top_do_not_end_the_search():
    assert report(escalated(0.99, 180, 20), escalated(0.9, 5_000, 20)).recommended == 0.9


def test_a_threshold_that_passes_alone_fails_as_one_of_many_tried():
    borderline = escalated(0.8, right=192, wrong=8)
    assert report(borderline, max_error=0.075).recommended == 0.8
    assert report(borderline, escalated(0.6, wrong=2_000), max_error=0.075).recommended is None


def test_59_flawless_verdicts_show_5_percent_and_58_do_not():
    assert 0.95**59 < 0.05 < 0.95**58
    assert report(escalated(0.9, right=59)).recommended == 0.9
    assert report(escalated(0.9, right=58)).recommended is None


@pytest.mark.parametrize(("right", "wrong"), [(10, 0), (97, 3)])
def test_it_says_how_many_more_verdicts_it_takes(right, wrong):
    advice = report(escalated(0.9, right, wrong)).recommendation
    assert f"about {advice.more_verdicts} more" in advice.missing

    def recommended_after(more):
        more_wrong = int(more * wrong / (right + wrong))
        return report(escalated(0.9, right + more - more_wrong, wrong + more_wrong)).recommended

    assert recommended_after(advice.more_verdicts) == 0.9
    assert recommended_after(advice.more_verdicts // 2) is None


def test_more_verdicts_do_not_help_a_model_that_is_over_the_budget():
    advice = report(escalated(0.9, 900, 100)).recommendation
    assert (advice.point, advice.more_verdicts) == (None, None)
    assert "no threshold has an error under 5%" in advice.missing


def test_a_budget_of_nothing_cannot_be_shown():
    found = report(escalated(0.9, right=10**9), max_error=0)
    assert found.recommended is None
    assert "No number of verdicts" in found.recommendation.missing


def test_known_errors_over_the_budget_outweigh_lucky_spot_checks():
    checks = spot_checked(0.9, 0.1, right=100)
    assert report(checks, undrawn(0.9, 0.1, unseen=900)).recommended == 0.9
    assert report(checks, undrawn(0.9, 0.1, unseen=849, wrong=51)).recommended is None


def test_many_escalations_do_not_vouch_for_a_thinly_checked_version():
    random = np.random.default_rng(0)

    def recommends():
        checks = int(random.binomial(2_000, 0.01))
        wrong = int(random.binomial(checks, 0.101))  # Half of the decisions, so just over 5% of them all.
        thin = spot_checked(0.9, 0.01, checks - wrong, wrong) + undrawn(0.9, 0.01, unseen=2_000 - checks)
        return report(escalated(0.9, right=2_000), thin).recommended is not None

    assert sum(recommends() for _ in range(300)) <= 0.05 * 300


def test_a_handful_of_decisions_at_a_tiny_rate_do_not_block_it():
    assert report(escalated(0.9, right=2_000), undrawn(0.9, 0.0001, unseen=3)).recommended == 0.9
