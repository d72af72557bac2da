"""Ledgers drawn from a known truth, in which only escalations and spot checks get verdicts."""

from dataclasses import dataclass

import numpy as np

from tests.calibration.builders import escalated, report, spot_checked, undrawn

RATE = 0.1
CONFIDENCES = np.arange(50, 101) / 100

MODELS = {
    "calibrated": lambda doubt: doubt,
    "overconfident": lambda doubt: 0.01 + 1.5 * doubt,
    "underconfident": lambda doubt: 2 * doubt**2,
    "wrong when surest": lambda doubt: np.where(doubt < 0.015, 0.08, doubt / 2),
}
"""The chance of an error, given one minus the confidence."""


@dataclass(frozen=True)
class World:
    kind: str
    shares: np.ndarray
    errors: np.ndarray
    size: int
    threshold: float
    budget: float

    def true_error(self, threshold):
        automatic = threshold <= CONFIDENCES
        return np.average(self.errors[automatic], weights=self.shares[automatic])

    @property
    def has_room_to_spare(self):
        """Some threshold makes a quarter of the decisions automatic at half the budget. Size plays no part."""
        return any(
            self.shares[at <= CONFIDENCES].sum() >= 0.25 and self.true_error(at) <= self.budget / 2
            for at in CONFIDENCES
        )


def imagine(random):
    doubt = 1 - CONFIDENCES
    shares = np.exp(-doubt / random.uniform(0.05, 0.3))
    shares /= shares.sum()
    size = int(2_000 * 25 ** random.random())
    threshold = random.choice([0.6, 0.7, 0.8, 0.9, 0.95])
    budget = random.choice([0.02, 0.05, 0.1])

    kind = str(random.choice([*MODELS, "just over at one threshold", "just over everywhere"]))
    if kind == "just over everywhere":  # The hardest truth: every threshold is a near miss, and any advice is wrong.
        errors = np.full_like(doubt, budget * 1.001)
    elif kind == "just over at one threshold":
        automatic = random.choice(CONFIDENCES[:40]) <= CONFIDENCES
        errors = np.minimum(doubt * budget * 1.001 / np.average(doubt[automatic], weights=shares[automatic]), 1)
    else:
        errors = MODELS[kind](doubt)
    return World(kind, shares, errors, size, threshold, budget)


def observe(world, random):
    """The report on one ledger from this world."""
    decisions = random.multinomial(world.size, world.shares)
    checks = random.binomial(decisions, np.where(world.threshold <= CONFIDENCES, RATE, 1))
    errors = random.binomial(checks, world.errors)
    groups = []
    for at, count, checked, wrong in zip(
        *(each.tolist() for each in (CONFIDENCES, decisions, checks, errors)), strict=True
    ):
        if at < world.threshold:
            groups.append(escalated(at, checked - wrong, wrong))
        else:
            groups += spot_checked(at, RATE, checked - wrong, wrong), undrawn(at, RATE, count - checked)
    return report(*groups, max_error=float(world.budget))


def simulate(seed):
    random = np.random.default_rng(seed)
    world = imagine(random)
    return world, observe(world, random)
