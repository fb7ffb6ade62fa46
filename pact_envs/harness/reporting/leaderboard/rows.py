"""How the leaderboard's rows are marked and ranked."""

import math
from dataclasses import dataclass, replace

from pact_envs.harness.reporting.grouping import (
    CONTROL_POLICIES,
    FIXED_POLICIES,
    MethodResults,
    group_runs,
)
from pact_envs.harness.reporting.labels import assign_labels, get_short_name
from pact_envs.harness.reporting.leaderboard.plan import ROWS, format_row_label
from pact_envs.harness.reporting.metrics import get_score_sign
from pact_envs.harness.reporting.selection import ReportSection, make_sections
from pact_envs.harness.reporting.validity import compute_card
from pact_envs.harness.results import Run
from pact_registry import DEFAULT_SIGMA
from pact_wrappers import STACKS

EXCEEDS_MARK, PRIVILEGED_MARK = "†", "‡"
REFERENCE_LEARNER_LABEL = "reference learner"


@dataclass(frozen=True)
class RankedGroup:
    """Methods that had the same advantages, and their controls, best first.

    Attributes:
        controls: The members that show what the advantage gives by itself, or the score without it.
    """

    title: str
    methods: list[MethodResults]
    controls: set[MethodResults]


def make_leaderboard_sections(reference_runs: list[Run]) -> list[ReportSection]:
    """Return each task's section, with marked labels and the reference learner's card."""
    runs = [run for run in reference_runs if run.trained_under is None]
    sections = []
    for section in make_sections(group_runs((), runs), include_reference=True, include_idle=False):
        section = replace(section, card=compute_card(section.task, reference_learner_only=True))
        assign_labels(section.methods, mark_reference=False)
        labels = [_format_cross_task_label(section, method) for method in section.methods]
        for method, label in zip(section.methods, labels, strict=True):
            marks = EXCEEDS_MARK * exceeds_action_space(section, method)
            marks += PRIVILEGED_MARK * is_privileged(method)
            method.label = f"{method.label} {marks}".rstrip()
            method.cross_task_label = label if labels.count(label) == 1 else method.label
        sections.append(section)
    return sections


def exceeds_action_space(section: ReportSection, method: MethodResults) -> bool:
    """Return whether `method` can send actions outside the task's declared action space."""
    entry = section.task.entry
    return _has_unclipped_actions(method) and not (entry is not None and entry.discrete_actions)


def is_privileged(method: MethodResults) -> bool:
    """Return whether `method` or its stack reads the true driver, σ or harm."""
    run = method.sample_run
    return run.privileged or (run.stack in STACKS and STACKS[run.stack].privileged)


def uses_reference_learner(section: ReportSection, method: MethodResults) -> bool:
    """Return whether `method` is the learner of the task's card, under any stack."""
    learner = None if section.card is None else section.card.learner
    return learner is not None and method.algorithm_key == learner.algorithm_key


def has_smaller_budget(section: ReportSection, method: MethodResults) -> bool:
    """Return whether `method` trained for less than the reference learner, or else the longest."""
    learners = [m for m in section.methods if m.sample_run.algorithm not in FIXED_POLICIES]
    standards = [m for m in learners if uses_reference_learner(section, m)] or learners
    budget = method.sample_run.steps_budget
    return method in learners and budget < max(m.sample_run.steps_budget for m in standards)


def rank_methods(section: ReportSection) -> list[RankedGroup]:
    """Return the plain, the unclipped and the privileged methods, as far as there are any."""
    privileged = [method for method in section.methods if is_privileged(method)]
    others = [method for method in section.methods if method not in privileged]
    unclipped = [method for method in others if exceeds_action_space(section, method)]
    plain = [method for method in others if method not in unclipped]
    sign = get_score_sign(section.task.sample_run)

    def get_rank_key(method: MethodResults) -> float:
        cell = method.summarize(DEFAULT_SIGMA)
        return math.inf if cell is None else -sign * cell.mean

    groups = []
    for title, members in (
        ("Within the action space", plain),
        (f"May exceed the action space {EXCEEDS_MARK}", unclipped),
        (f"Privileged information {PRIVILEGED_MARK}", privileged),
    ):
        algorithm_keys = {method.algorithm_key for method in members}
        hosts = [
            method
            for method in plain
            if members is not plain
            and method.sample_run.stack == "none"
            and (method.algorithm_key in algorithm_keys or uses_reference_learner(section, method))
        ]
        controls = {*hosts, *filter(_is_blind_control, members)}
        if members:
            groups.append(RankedGroup(title, sorted(members + hosts, key=get_rank_key), controls))
    return groups


def list_missing_rows(section: ReportSection) -> list[str]:
    """Return the labels of the task's `ROWS` that have no score at σ = 3."""
    present = {
        _format_plain_label(method, get_short_name(method.sample_run)).casefold()
        for method in section.methods
        if method.get_finished_runs(DEFAULT_SIGMA)
    }
    labels = [row.label for row in ROWS if row.env == section.task.sample_run.env_id]
    return [label for label in labels if label.casefold() not in present]


def _has_unclipped_actions(method: MethodResults) -> bool:
    run = method.sample_run
    return run.headroom or run.stack not in STACKS or STACKS[run.stack].exceeds_action_space


def _is_blind_control(method: MethodResults) -> bool:
    run = method.sample_run
    return run.algorithm in CONTROL_POLICIES or run.stack == "overdrive" or run.headroom


def _format_plain_label(method: MethodResults, name: str) -> str:
    run = method.sample_run
    return format_row_label(name, run.stack, run.trust, run.headroom)


def _format_cross_task_label(section: ReportSection, method: MethodResults) -> str:
    """Return a label that is the same on every task, whichever the task's reference learner is."""
    is_standard = uses_reference_learner(section, method)
    name = REFERENCE_LEARNER_LABEL if is_standard else get_short_name(method.sample_run)
    marks = EXCEEDS_MARK * _has_unclipped_actions(method) + PRIVILEGED_MARK * is_privileged(method)
    return f"{_format_plain_label(method, name)} {marks}".rstrip()
