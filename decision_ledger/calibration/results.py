"""The calibration report, field for field as it is sent. A figure that nothing supports is None, never NaN."""

from dataclasses import dataclass
from typing import Literal

Basis = Literal["census", "weighted", "biased"]


@dataclass(frozen=True, slots=True)
class Interval:
    """Two-sided, at 95%."""

    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Bin:
    low: float
    high: float
    decisions: int
    labelled: int
    confidence: float | None
    accuracy: float | None
    accuracy_interval: Interval | None


@dataclass(frozen=True, slots=True)
class Confusion:
    pick: str
    verdict: str
    count: int
    estimated: float
    """How many decisions those verdicts stand for."""


@dataclass(frozen=True, slots=True)
class Point:
    """The decisions that a threshold makes automatic."""

    threshold: float
    automatic: int
    coverage: float | None
    labelled: int
    errors: int
    """Known errors: a count of verdicts, volunteered ones included."""
    accuracy: float | None
    error: float | None
    error_interval: Interval | None


@dataclass(frozen=True, slots=True)
class Recommendation:
    """The grounds for the recommended threshold, or what is missing for one."""

    max_error: float
    point: Point | None = None
    error_bound: float | None = None
    """The upper bound that met `max_error`, after allowing for the other thresholds tried."""
    missing: str | None = None
    more_verdicts: int | None = None


@dataclass(frozen=True, slots=True)
class Calibration:
    basis: Basis
    reasons: tuple[str, ...]
    """Why the basis is biased."""
    decisions: int
    without_pick: int
    without_confidence: int
    labelled: int
    volunteered: int
    """Those of the labelled that were neither escalated nor drawn."""
    accuracy: float | None
    accuracy_interval: Interval | None
    ece: float | None
    brier: float | None
    auroc: float | None
    bins: tuple[Bin, ...]
    confusion: tuple[Confusion, ...]
    curve: tuple[Point, ...]
    what_if: Point | None
    recommended: float | None
    recommendation: Recommendation
