"""Tables across tasks: the normalised score, and the change from σ = 0."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from pact_envs.harness.reporting.bootstrap import (
    compute_improvement_probability,
    compute_interquartile_mean,
    compute_performance_profile,
)
from pact_envs.harness.reporting.document import (
    EMPTY_CELL,
    ReportTable,
    format_interval,
    format_percent,
    format_ratio,
)
from pact_envs.harness.reporting.grouping import FIXED_POLICIES, MethodResults
from pact_envs.harness.reporting.intervals import UNBOUNDED
from pact_envs.harness.reporting.metrics import get_score_sign
from pact_envs.harness.reporting.selection import ReportSection

MIN_BOOTSTRAP_RUNS = 20  # with fewer, a bootstrap interval is too narrow
MAX_TASK_SETS = 3  # at each σ; those that cover the most pairs of a method and a task
PROFILE_THRESHOLDS = (0.0, 0.25, 0.5, 0.75, 0.9, 1.0)


@dataclass(frozen=True)
class NormalisedScores:
    """The normalised scores at one σ of the methods that ran on every one of some tasks.

    Attributes:
        scores: By label, one list of per-seed scores for each task.
        baseline: The label that the probability of improvement refers to.
    """

    sigma: float
    task_titles: list[str]
    scores: dict[str, list[list[float]]]
    baseline: str

    @property
    def title(self) -> str:
        """The number of tasks, and σ."""
        return f"{len(self.task_titles)} tasks at σ = {self.sigma:g}"


def collect_normalised_scores(
    sections: list[ReportSection], baseline: MethodResults | None = None
) -> Iterator[NormalisedScores]:
    """Yield the scores on each set of two or more tasks that some method ran on, largest first.

    Methods are only aggregated over the same tasks, since their means over different tasks are
    not comparable.

    Args:
        sections: The tasks. Those without a scale are left out.
        baseline: The baseline wherever it has scores. The default is the unstacked learner that
            the scale refers to, or else the first learner.
    """
    sections = [section for section in sections if section.scale is not None]
    sigmas = sorted({sigma for section in sections for sigma in section.sigmas})
    for sigma in [sigma for sigma in sigmas if sigma] or sigmas:
        scores: dict[str, dict[int, list[float]]] = defaultdict(dict)
        ranks: dict[str, tuple[bool, ...]] = {}
        for index, section in enumerate(sections):
            for method in section.methods:
                if section.scale is not None and (values := method.get_values(sigma).values()):
                    label, run = method.cross_task_label, method.sample_run
                    scores[label][index] = list(map(section.scale.normalise, values))
                    ranks[label] = (
                        baseline is not None and label == baseline.cross_task_label,
                        run.stack == "none" and run.algorithm not in FIXED_POLICIES,
                        method.algorithm_key == section.scale.learner.algorithm_key,
                    )
        coverage = Counter(tuple(by_task) for by_task in scores.values() if len(by_task) > 1)
        cell_counts = {
            indices: len(indices)
            * sum(n for other, n in coverage.items() if {*other} >= {*indices})
            for indices in coverage
        }
        task_sets = sorted(coverage, key=lambda indices: -cell_counts[indices])[:MAX_TASK_SETS]
        for indices in sorted(task_sets, key=lambda indices: (-len(indices), indices)):
            complete = {
                label: [by_task[index] for index in indices]
                for label, by_task in scores.items()
                if by_task.keys() >= set(indices)
            }
            titles = [sections[index].task.title for index in indices]
            yield NormalisedScores(sigma, titles, complete, max(complete, key=ranks.__getitem__))


def make_normalised_table(normalised: NormalisedScores) -> ReportTable:
    """Return each method's interquartile mean and probability of improvement, best first."""
    means = {label: compute_interquartile_mean(s) for label, s in normalised.scores.items()}
    labels = sorted(means, key=lambda label: -means[label][0])
    rows = []
    for label in labels:
        scores, (mean, interval) = normalised.scores[label], means[label]
        row = [label, str(sum(map(len, scores)))]
        row += [format_ratio(mean), format_interval(interval, format_ratio)]
        if label == normalised.baseline:
            row += [EMPTY_CELL, EMPTY_CELL]
        else:
            baseline_scores = normalised.scores[normalised.baseline]
            probability, interval = compute_improvement_probability(scores, baseline_scores)
            row += [format_ratio(probability), format_interval(interval, format_ratio)]
        rows.append(row)
    # A method without an interval is compared by its mean, since it would overlap every other.
    estimates = (means[label] for label in labels)
    bounds = [(mean, mean) if interval == UNBOUNDED else interval for mean, interval in estimates]
    bold_cells = {(row, 2) for row, (_, high) in enumerate(bounds) if high >= bounds[0][0]}
    notes = [
        f"Tasks: {'; '.join(normalised.task_titles)}.",
        "0 is the idle policy and 1 is the unharmed learner.",
        f"Probability of improvement: that a run beats a run of {normalised.baseline}.",
        "Intervals: stratified bootstrap. Bold: the best, and intervals that overlap its own.",
    ]
    if any(sum(map(len, scores)) < MIN_BOOTSTRAP_RUNS for scores in normalised.scores.values()):
        notes.append(f"With fewer than {MIN_BOOTSTRAP_RUNS} runs an interval is too narrow.")
    header = ["method", "runs", "interquartile mean", "95% interval"]
    header += ["probability of improvement", "95% interval"]
    title = f"{normalised.title}: normalised score (higher is better)"
    return ReportTable(title, header, rows, notes, bold_cells)


def make_profile_table(normalised: NormalisedScores) -> ReportTable:
    """Return each method's performance profile at `PROFILE_THRESHOLDS`."""
    rows = [
        [label, *map(format_ratio, compute_performance_profile(scores, PROFILE_THRESHOLDS))]
        for label, scores in normalised.scores.items()
    ]
    header = ["method", *(f"above {threshold:g}" for threshold in PROFILE_THRESHOLDS)]
    note = "The fraction of runs above each normalised score."
    return ReportTable(f"{normalised.title}: performance profile", header, rows, [note])


def make_change_tables(sections: list[ReportSection]) -> Iterator[ReportTable]:
    """Yield the change from σ = 0 over all tasks, for the methods with enough runs."""
    changes: dict[tuple[float, str], list[list[float]]] = defaultdict(list)
    for section in sections if len(sections) > 1 else ():
        sign = get_score_sign(section.task.sample_run)
        for method in section.methods:
            for sigma in section.sigmas:
                if len(values := method.compute_changes(sigma)) > 2:
                    changes[sigma, method.cross_task_label].append([sign * v for v in values])
    format_change = partial(format_percent, signed=True)
    rows = []
    for (sigma, label), tasks in sorted(changes.items()):
        run_count = sum(map(len, tasks))
        if len(tasks) == len(sections) and run_count >= MIN_BOOTSTRAP_RUNS:
            mean, interval = compute_interquartile_mean(tasks)
            statistics = format_change(mean), format_interval(interval, format_change)
            rows.append([label, f"{sigma:g}", str(run_count), *statistics])
    if rows:
        header = ["method", "σ", "runs", "interquartile mean", "95% interval"]
        note = "Each run against its seed at σ = 0. A negative change is a loss on any benchmark."
        yield ReportTable("All benchmarks: change from σ = 0", header, rows, [note])
