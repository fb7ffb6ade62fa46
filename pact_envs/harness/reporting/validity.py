"""`validate`: the validity card, which tests whether a task can rank methods."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from pact_envs.harness.reporting.commands import format_missing_run_commands
from pact_envs.harness.reporting.conditions import (
    CONDITIONS,
    LearnerScores,
    collect_learner_scores,
    get_control_scores,
)
from pact_envs.harness.reporting.document import (
    EMPTY_CELL,
    ReportTable,
    format_interval,
    format_number,
)
from pact_envs.harness.reporting.formats import markdown
from pact_envs.harness.reporting.grouping import (
    CONTROL_POLICIES,
    FIXED_POLICIES,
    TaskResults,
    group_runs,
)
from pact_envs.harness.reporting.intervals import (
    UNBOUNDED,
    Interval,
    SeedValues,
    compute_t_interval,
    estimate_required_seeds,
    subtract_paired,
)
from pact_envs.harness.reporting.labels import get_short_name
from pact_envs.harness.reporting.metrics import get_score_sign
from pact_envs.harness.reporting.reference import load_reference_runs
from pact_envs.harness.results import Run, load_runs
from pact_envs.utils.files import PathLike
from pact_registry import BENCHMARKS, Entry

PASS, FAIL, NOT_ESTABLISHED, NOT_APPLICABLE = "pass", "fail", "not established", "not applicable"
MIN_LOSS_FRACTION = 0.1  # of the margin
MAX_OVERDRIVE_FRACTION = 0.5  # of the oracle's gain
MIN_PROPOSED_SEEDS = 3
MAX_CARD_SEEDS = 20  # an effect that needs more seeds is too small to rank methods by

# Each criterion's quantity, and the policies and conditions whose runs it needs.
_CRITERIA = {
    "learnable": ("margin over idle and random", (*CONTROL_POLICIES, "unharmed")),
    "harmful": ("loss at σ = 3", (*CONTROL_POLICIES, "unharmed", "harmed")),
    "recoverable": ("oracle's gain", ("harmed", "oracle")),
    "not trivial": ("Overdrive's gain", ("harmed", "oracle", "overdrive")),
}


@dataclass(frozen=True)
class Criterion:
    """One line of a card. Estimates are in the score's units, negated if lower is better.

    Attributes:
        status: `"pass"`, `"fail"`, `"not established"` or `"not applicable"`.
        seed_count: The number of paired seeds.
        required_seeds: The seed count that would decide a criterion that is not established.
    """

    name: str
    status: str
    requirement: str = EMPTY_CELL
    seed_count: int = 0
    estimate: float | None = None
    interval: Interval = UNBOUNDED
    required_seeds: int | None = None


@dataclass(frozen=True)
class ValidityCard:
    """A task's four criteria. It prints as Markdown.

    Attributes:
        learner: None if the task has no learner's runs.
        commands: The shell commands that produce the runs that an open criterion needs.
    """

    title: str
    env_id: str
    learner: LearnerScores | None
    criteria: list[Criterion]
    commands: list[str]

    @property
    def verdict(self) -> str:
        """`"fail"` if any criterion fails, else `"not established"` if any is, else `"pass"`."""
        statuses = {criterion.status for criterion in self.criteria}
        return next((status for status in (FAIL, NOT_ESTABLISHED) if status in statuses), PASS)

    @property
    def summary(self) -> str:
        """The verdict, with the criteria that fail."""
        failed = ", ".join(c.name for c in self.criteria if c.status == FAIL)
        return f"{self.verdict} ({failed})" if failed else self.verdict

    def to_table(self) -> ReportTable:
        """Return the criteria as a table."""
        header = ["criterion", "status", "quantity", "seeds", "mean", "95% interval", "passes if"]
        rows = [
            [
                *(c.name, c.status, _CRITERIA[c.name][0], str(c.seed_count)),
                EMPTY_CELL if c.estimate is None else format_number(c.estimate),
                *(format_interval(c.interval), c.requirement),
            ]
            for c in self.criteria
        ]
        notes = []
        if self.learner is not None:
            run = self.learner.sample_run
            notes.append(f"Learner: {get_short_name(run)}, {run.steps_budget:,} steps.")
        return ReportTable(f"{self.title}: {self.verdict}", header, rows, notes)

    def __str__(self) -> str:
        text = markdown.render_table(self.to_table())
        if self.commands:
            text += "\nThese commands produce the missing runs:\n\n"
            text += "".join(f"    {command}\n" for command in self.commands)
        return text


def validate(
    runs: PathLike | Iterable[PathLike | Run] = (),
    *,
    reference: bool = False,
    learner: str | None = None,
) -> list[ValidityCard]:
    """Test whether learning pays, the harm costs, compensation helps and a blind trick does not.

    Args:
        runs: A directory of result files, several directories, or what `bench` returned.
        reference: Add the runs that ship with the package. Without `runs`, return the card of
            every built-in task.
        learner: The name of the learner to use. The default is the one with runs under the most
            conditions, and among those the reference learner.

    Returns:
        One card for each task.

    Raises:
        ValueError: There are no runs, or none of `learner`.
    """
    sources = [runs] if isinstance(runs, str | os.PathLike | Run) else list(runs)
    if not (own_runs := load_runs(sources)) and not reference:
        raise ValueError("there is nothing to validate: pass runs, or reference=True")
    if not own_runs and learner is None:
        return compute_reference_cards(load_reference_runs())
    tasks = group_runs(own_runs, load_reference_runs(own_runs) if reference else ())
    if own_runs:
        tasks = [task for task in tasks if not all(m.is_reference for m in task.methods)]
    directories = (os.fspath(s) for s in sources if not isinstance(s, Run) and Path(s).is_dir())
    output_directory = next(directories, "runs")
    cards = [compute_card(task, learner, output_directory) for task in tasks]
    if learner is not None and not any(card.learner for card in cards):
        names = sorted({get_short_name(m.sample_run) for task in tasks for m in task.methods})
        raise ValueError(f"learner must be one of {', '.join(names)}, got {learner!r}")
    return cards


def compute_reference_cards(reference_runs: list[Run]) -> list[ValidityCard]:
    """Return the card of every built-in task at its defaults, from the reference learner."""
    default_runs = [run for run in reference_runs if not run.env_kwargs and not run.data_hash]
    tasks = {task.sample_run.env_id: task for task in group_runs((), default_runs)}
    return [
        compute_card(tasks[entry.id], reference_learner_only=True)
        if entry.id in tasks
        else _make_card(entry.name, entry.id, entry, None, None, {}, "runs")
        for entry in BENCHMARKS
    ]


def compute_card(
    task: TaskResults,
    learner_name: str | None = None,
    output_directory: str = "runs",
    reference_learner_only: bool = False,
) -> ValidityCard:
    """Return the card of `task`, with commands that write to `output_directory`."""
    algorithms = collect_learner_scores(task)
    if learner_name is not None:
        candidates = [x for x in algorithms if get_short_name(x.sample_run) == learner_name]
    elif reference_learner_only:
        candidates = [x for x in algorithms if x.is_reference_learner]
    else:
        candidates = [x for x in algorithms if x.sample_run.algorithm not in FIXED_POLICIES]
    learner = max(candidates, key=_rank_learner, default=None)
    scores = {name: get_control_scores(algorithms, name, learner) for name in CONTROL_POLICIES}
    scores |= {} if learner is None else learner.scores
    run = task.sample_run
    return _make_card(task.title, run.env_id, task.entry, run, learner, scores, output_directory)


def _rank_learner(learner: LearnerScores) -> tuple[int, ...]:
    run = learner.sample_run
    return (
        learner.condition_count,
        not learner.is_shipped,
        learner.is_reference_learner,
        not (run.privileged or run.headroom),
        run.steps_budget,
        sum(map(len, learner.scores.values())),
        -len(run.params),
    )


def _make_card(
    title: str,
    env_id: str,
    entry: Entry | None,
    task_run: Run | None,
    learner: LearnerScores | None,
    available_scores: Mapping[str, SeedValues],
    output_directory: str,
) -> ValidityCard:
    scores = {key: available_scores.get(key, {}) for key in (*CONTROL_POLICIES, *CONDITIONS)}
    criteria = _evaluate_criteria(scores, 1 if task_run is None else get_score_sign(task_run))
    if entry is not None and entry.discrete_actions:  # an index cannot be overdriven
        criteria[-1] = Criterion(criteria[-1].name, NOT_APPLICABLE)
    open_criteria = [criterion for criterion in criteria if criterion.status == NOT_ESTABLISHED]
    seed_count = max(
        MIN_PROPOSED_SEEDS,
        *(len(scores[condition]) for condition in CONDITIONS),
        *(criterion.required_seeds or 0 for criterion in open_criteria),
    )
    missing = {
        key
        for criterion in open_criteria
        for key in _CRITERIA[criterion.name][1]
        if not scores[key].keys() >= set(range(seed_count))
    }
    learner_run = None if learner is None else learner.sample_run
    commands = format_missing_run_commands(
        env_id, entry, task_run, learner_run, missing, seed_count, output_directory
    )
    return ValidityCard(title, env_id, learner, criteria, commands)


def _evaluate_criteria(scores: Mapping[str, SeedValues], sign: int) -> list[Criterion]:
    margins_by_policy = [
        subtract_paired(scores["unharmed"], scores[policy], sign) for policy in CONTROL_POLICIES
    ]
    seeds = set.intersection(*map(set, margins_by_policy))
    margins = min(([m[seed] for seed in sorted(seeds)] for m in margins_by_policy), key=sum)
    losses = subtract_paired(scores["unharmed"], scores["harmed"], sign).values()
    min_loss = MIN_LOSS_FRACTION * max(fmean(margins), 0) if margins else 0.0
    harmful = _test_positive("harmful", list(losses), min_loss)
    if len(margins) < 2:
        requirement = "interval above 0, mean at least 10% of the margin"
        harmful = replace(harmful, status=NOT_ESTABLISHED, requirement=requirement)
    oracle_gains, overdrive_gains = (
        subtract_paired(scores[condition], scores["harmed"], sign)
        for condition in ("oracle", "overdrive")
    )
    criteria = [
        learnable := _test_positive("learnable", margins),
        harmful,
        _test_positive("recoverable", list(oracle_gains.values())),
        _test_not_trivial(oracle_gains, overdrive_gains),
    ]
    if learnable.required_seeds is not None:  # a learner that may be untrained has nothing to lose
        return [replace(c, status=NOT_ESTABLISHED) if c.status == FAIL else c for c in criteria]
    return criteria


def _test_positive(name: str, values: list[float], min_mean: float = 0.0) -> Criterion:
    """Test that the interval of `values` is above 0, and that their mean reaches `min_mean`."""
    requirement = "interval above 0"
    if min_mean:
        requirement += f", mean at least {format_number(min_mean)}"
    if not values:
        return Criterion(name, NOT_ESTABLISHED, requirement)
    mean, interval = fmean(values), compute_t_interval(values)
    required_seeds = None
    if len(values) < 2:
        status = NOT_ESTABLISHED
    elif mean <= 0 or mean < min_mean:
        status = FAIL
    elif interval[0] > 0:
        status = PASS
    else:
        required_seeds = estimate_required_seeds(values, 0, MAX_CARD_SEEDS)
        status = FAIL if required_seeds is None else NOT_ESTABLISHED
    return Criterion(name, status, requirement, len(values), mean, interval, required_seeds)


def _test_not_trivial(oracle_gains: SeedValues, overdrive_gains: SeedValues) -> Criterion:
    if not (seeds := sorted(oracle_gains.keys() & overdrive_gains.keys())):
        return Criterion("not trivial", NOT_ESTABLISHED, "mean below half of the oracle's gain")
    gains = [overdrive_gains[seed] for seed in seeds]
    limit = MAX_OVERDRIVE_FRACTION * fmean(oracle_gains[seed] for seed in seeds)
    status = NOT_ESTABLISHED if len(seeds) < 2 else PASS if fmean(gains) < limit else FAIL
    requirement = f"mean below {format_number(limit)}"
    interval = compute_t_interval(gains)
    return Criterion("not trivial", status, requirement, len(seeds), fmean(gains), interval)
