"""Tests each finding of the paper on the reference runs."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy.stats import binomtest

from pact_envs.harness.reporting.document import (
    EMPTY_CELL,
    NumberFormat,
    ReportTable,
    format_interval,
    format_number,
    format_percent,
)
from pact_envs.harness.reporting.grouping import FIXED_POLICIES, MethodResults
from pact_envs.harness.reporting.intervals import (
    UNBOUNDED,
    Interval,
    compute_t_interval,
    subtract_paired,
)
from pact_envs.harness.reporting.labels import get_short_name
from pact_envs.harness.reporting.leaderboard.plan import ANT, BALANCE, OBERRHEIN, URB
from pact_envs.harness.reporting.leaderboard.rows import has_smaller_budget, uses_reference_learner
from pact_envs.harness.reporting.metrics import get_score_sign
from pact_envs.harness.reporting.selection import ReportSection
from pact_registry import DEFAULT_SIGMA

REPRODUCED, NOT_REPRODUCED, NOT_TESTED = "reproduced", "not reproduced", "not tested"
PAPER_KEPT_FRACTION = 0.83
PAPER_UNSTABLE_RUNS = {1.0: 2, 0.95: 1}  # of 5, by trust
PAPER_LOSS_RANGE = (0.013, 0.038)
MIN_CURVE_POINTS = 3


@dataclass(frozen=True)
class PaperFinding:
    """One finding of the paper, and its test on the reference runs.

    Attributes:
        rule: The quantity that is measured, and when it reproduces the finding.
        status: `"reproduced"`, `"not reproduced"` or `"not tested"`.
    """

    claim: str
    rule: str
    status: str = NOT_TESTED
    seed_count: int = 0
    estimate: float | None = None
    interval: Interval = UNBOUNDED
    format_value: NumberFormat = format_number


class _TaskScores:
    """Looks up one task's rows. A row that is missing is None, and has no scores."""

    def __init__(self, sections: list[ReportSection], env_id: str, name: str) -> None:
        candidates = [s for s in sections if s.task.sample_run.env_id == env_id]
        section = max(candidates, key=lambda s: len(s.methods), default=None)
        methods = [] if section is None else section.methods
        self.name = name
        self._sign = 1 if section is None else get_score_sign(section.task.sample_run)
        self._learner_rows = [m for m in methods if section and uses_reference_learner(section, m)]
        self.host = self.find_stack("none")
        self.smaller_budgets = {m for m in methods if section and has_smaller_budget(section, m)}
        learner_names = {method.sample_run.name for method in self._learner_rows}
        self.baselines = [
            method
            for method in methods
            if (run := method.sample_run).stack == "none"
            and not (run.headroom or run.algorithm in FIXED_POLICIES)
            and run.name not in learner_names
            and method.get_finished_runs(DEFAULT_SIGMA)
        ]

    def find_stack(self, stack: str, trust: float | None = None) -> MethodResults | None:
        """Return the reference learner's row under `stack`."""
        rows = self._learner_rows
        return next(
            (m for m in rows if (m.sample_run.stack, m.sample_run.trust) == (stack, trust)), None
        )

    def compute_gains(
        self, method: MethodResults | None, other: MethodResults | None
    ) -> list[float]:
        """Return by how much `method` beats `other` at σ = 3, for each seed that both have."""
        return list(subtract_paired(_get_scores(method), _get_scores(other), self._sign).values())

    def compute_equivalence_bound(self) -> float:
        """Return half of the reference learner's loss at σ = 3, or NaN if its runs are missing.

        A finding of no difference must stay within it: any wide interval would reach 0.
        """
        losses = subtract_paired(_get_scores(self.host, 0), _get_scores(self.host)).values()
        return abs(fmean(losses)) / 2 if losses else math.nan

    def find_strongest(
        self, competitors: list[MethodResults], method: MethodResults | None
    ) -> MethodResults | None:
        """Return the competitor over which `method` has the smallest lead.

        Leads are paired, since a mean over more seeds includes other test episodes. Those whose
        interval is not above 0 come first, so that a finding must hold against every competitor.
        """
        leads = {competitor: self.compute_gains(method, competitor) for competitor in competitors}
        ranks = {key: (compute_t_interval(x)[0] > 0, fmean(x)) for key, x in leads.items() if x}
        return min(ranks, key=ranks.__getitem__, default=None)


def evaluate_findings(sections: list[ReportSection]) -> list[PaperFinding]:
    """Return every finding of the paper, tested on the sections of the leaderboard."""
    feeder = _TaskScores(sections, OBERRHEIN, "Oberrhein")
    balance = _TaskScores(sections, BALANCE, "Balance")
    roads = _TaskScores(sections, URB, "URB")
    return [
        _test_kept_fraction(balance),
        *map(_test_driver_oracle, (feeder, balance, roads)),
        _test_lead(
            "Oberrhein: URLS falls behind PACT",
            "PACT's lead over URLS",
            feeder.compute_gains(feeder.find_stack("pact"), feeder.find_stack("urls")),
        ),
        _test_lead(
            "Oberrhein: ESO is worse than nothing",
            "the learner's lead over ESO",
            feeder.compute_gains(feeder.host, feeder.find_stack("eso")),
        ),
        *(_test_instability(feeder, trust) for trust in PAPER_UNSTABLE_RUNS),
        *_test_ant(_TaskScores(sections, ANT, "Ant")),
        *_test_roads(roads),
        *map(_test_gap, (feeder, balance, roads)),
    ]


def make_findings_table(findings: list[PaperFinding]) -> ReportTable:
    """Return one row for each finding."""
    rows = [
        [
            *(finding.claim, finding.status, finding.rule, str(finding.seed_count)),
            EMPTY_CELL if finding.estimate is None else finding.format_value(finding.estimate),
            format_interval(finding.interval, finding.format_value),
        ]
        for finding in findings
    ]
    header = ["finding", "status", "quantity; rule", "seeds", "mean", "95% interval"]
    return ReportTable("Findings", header, rows)


def _get_scores(method: MethodResults | None, sigma: float = DEFAULT_SIGMA) -> dict[int, float]:
    return {} if method is None else method.get_values(sigma)


def _test_mean(
    claim: str,
    rule: str,
    values: list[float],
    is_reproduced: Callable[[float, float], bool],
    format_value: NumberFormat = format_number,
) -> PaperFinding:
    """Decide by `is_reproduced(low, high)` on the interval of the mean of `values`."""
    interval, status = compute_t_interval(values), NOT_TESTED
    if len(values) > 1:
        status = REPRODUCED if is_reproduced(*interval) else NOT_REPRODUCED
    mean = fmean(values) if values else None
    return PaperFinding(claim, rule, status, len(values), mean, interval, format_value)


def _test_lead(claim: str, quantity: str, gains: list[float]) -> PaperFinding:
    return _test_mean(claim, f"{quantity}; interval above 0", gains, lambda low, _: low > 0)


def _test_kept_fraction(task: _TaskScores) -> PaperFinding:
    pact, unharmed = task.find_stack("pact"), _get_scores(task.host, 0)
    fractions = [s / unharmed[seed] for seed, s in _get_scores(pact).items() if unharmed.get(seed)]
    gains = task.compute_gains(pact, task.host)
    return _test_mean(
        f"{task.name}: PACT keeps {PAPER_KEPT_FRACTION:.0%} of the unharmed return",
        f"fraction kept; interval reaches {PAPER_KEPT_FRACTION:.0%}, and PACT's gain is above 0",
        fractions if len(gains) > 1 else [],
        lambda _, high: high >= PAPER_KEPT_FRACTION and compute_t_interval(gains)[0] > 0,
        format_percent,
    )


def _test_driver_oracle(task: _TaskScores) -> PaperFinding:
    rows = (m for m in task.baselines if get_short_name(m.sample_run).casefold() == "oracle-a(t)")
    # With less training than its host, a lack of improvement would show nothing.
    oracle = next((method for method in rows if method not in task.smaller_budgets), None)
    bound = task.compute_equivalence_bound()
    return _test_mean(
        f"{task.name}: Oracle-A(t) does not improve on its host",
        "its gain over the learner; interval reaches 0, and is below half of the harm's loss",
        task.compute_gains(oracle, task.host) if math.isfinite(bound) else [],
        lambda low, high: low <= 0 and high < bound,
    )


def _test_instability(task: _TaskScores, trust: float) -> PaperFinding:
    paper_count = PAPER_UNSTABLE_RUNS[trust]
    claim = f"{task.name}: {paper_count} of 5 runs unstable at trust {trust:g}"
    rule = f"runs below the plain learner; at least one, and interval has {paper_count / 5:.0%}"
    if len(gains := task.compute_gains(task.find_stack("pact", trust), task.host)) < 2:
        return PaperFinding(claim, rule, seed_count=len(gains))
    count = sum(gain < 0 for gain in gains)
    low, high = map(float, binomtest(count, len(gains)).proportion_ci())  # Clopper-Pearson
    status = REPRODUCED if count and low <= paper_count / 5 <= high else NOT_REPRODUCED
    fraction = count / len(gains)
    return PaperFinding(claim, rule, status, len(gains), fraction, (low, high), format_percent)


def _test_ant(task: _TaskScores) -> Iterator[PaperFinding]:
    pact, bound = task.find_stack("pact"), task.compute_equivalence_bound()
    yield _test_mean(
        f"{task.name}: the same final return with and without PACT",
        "PACT's gain at the end; interval has 0, and is within half of the harm's loss",
        task.compute_gains(pact, task.host) if math.isfinite(bound) else [],
        lambda low, high: -bound < low <= 0 <= high < bound,
    )
    gains = subtract_paired(_compute_curve_means(pact), _compute_curve_means(task.host))
    claim = f"{task.name}: PACT gets there sooner"
    yield _test_lead(claim, "PACT's gain in the learning curve's mean", list(gains.values()))


def _compute_curve_means(method: MethodResults | None) -> dict[int, float]:
    """Return the area under each seed's learning curve, divided by its length in steps."""
    means = {}
    for run in [] if method is None else method.get_finished_runs(DEFAULT_SIGMA):
        if len(run.curve) >= MIN_CURVE_POINTS and run.curve[-1][0] > run.curve[0][0]:
            steps, scores = np.array(run.curve, np.float64).T
            means[run.seed] = float(np.trapezoid(scores, steps) / np.ptp(steps))
    return means


def _test_roads(task: _TaskScores) -> Iterator[PaperFinding]:
    competitors = [method for method in task.baselines if not method.sample_run.privileged]
    best = task.find_strongest(competitors, task.host)
    quantity = f"IQL's lead over {_describe_best(task, best, competitors, 'other learner')}"
    yield _test_lead(
        f"{task.name}: IQL is the best learner", quantity, task.compute_gains(task.host, best)
    )
    minimum, maximum = PAPER_LOSS_RANGE
    for method in [task.host, *(m for m in competitors if m.compute_changes(DEFAULT_SIGMA))]:
        name = "IQL" if method is None else get_short_name(method.sample_run)
        yield _test_mean(
            f"{task.name}: learners lose {minimum:.1%} to {maximum:.1%}",
            f"{name}'s added minutes; interval above 0, and overlaps that range",
            [] if method is None else method.compute_changes(DEFAULT_SIGMA),
            lambda low, high: 0 < low <= maximum and high >= minimum,
            format_percent,
        )


def _test_gap(task: _TaskScores) -> PaperFinding:
    pact = task.find_stack("pact")
    best = task.find_strongest(task.baselines, pact)
    return _test_lead(
        f"{task.name}: no baseline closes the gap that PACT closes",
        f"PACT's lead over {_describe_best(task, best, task.baselines, 'baseline')}",
        task.compute_gains(pact, best),
    )


def _describe_best(
    task: _TaskScores, best: MethodResults | None, methods: list[MethodResults], noun: str
) -> str:
    if best is None:
        return f"the best {noun}"
    details = f"{get_short_name(best.sample_run)}, of {len(methods)} that ran"
    if count := len(task.smaller_budgets.intersection(methods)):
        details += f", {count} with a smaller budget"
    return f"the best {noun} ({details})"
