"""Tallies in a few words. The model always picks `yes`."""

from decision_ledger.calibration import Tallies, Tally, calibrate


def _tallies(confidence, right, wrong, silent, **how):
    return [
        Tally(pick="yes", confidence=confidence, verdict=verdict, count=count, **how)
        for verdict, count in (("yes", right), ("no", wrong), (None, silent))
        if count
    ]


def escalated(confidence, right=0, wrong=0, unanswered=0):
    return _tallies(confidence, right, wrong, unanswered, chance=1, drawn=True)


def spot_checked(confidence, rate, right=0, wrong=0, unanswered=0):
    return _tallies(confidence, right, wrong, unanswered, chance=rate, drawn=True)


def undrawn(confidence, rate, unseen=0, right=0, wrong=0):
    """Decisions that proceeded unchecked. Any verdicts on them are volunteered."""
    return _tallies(confidence, right, wrong, unseen, chance=rate, drawn=False)


def report(*groups, threshold=None, **options):
    tallies = Tallies(threshold)
    for group in groups:
        for tally in group:
            tallies.add(tally)
    return calibrate(tallies, **options)
