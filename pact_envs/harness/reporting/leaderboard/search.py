"""The step-size search that each method on the leaderboard gets, and its shipped scores."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pact_envs.harness.reporting.document import EMPTY_CELL, ReportTable, format_number
from pact_envs.harness.reporting.leaderboard.plan import ANT, BALANCE, OBERRHEIN, URB
from pact_envs.harness.reporting.reference import REFERENCE_DIRECTORY
from pact_envs.harness.results import Run
from pact_envs.utils.files import write_atomically
from pact_registry import IDS

SEARCH_PATH = REFERENCE_DIRECTORY / "search.csv"
# A single trial is noisy, so a value replaces the default only if it gains more than this. It is
# about a tenth of what σ = 3 costs the reference learner at its defaults.
MIN_GAINS = {OBERRHEIN: 0.025, BALANCE: 2.4, ANT: 190.0, URB: 0.027}
_CSV_HEADER = (
    "env_id",
    "name",
    "parameter",
    "default",
    "lower_score",
    "default_score",
    "higher_score",
)


def list_candidates(default: float) -> list[float]:
    """Return a third of `default`, `default` and three times it, to two significant digits."""
    return [float(f"{default / 3:.2g}"), default, float(f"{default * 3:.2g}")]


@dataclass(frozen=True)
class Search:
    """One method's trials on one task.

    Attributes:
        scores: The validation score of each of `list_candidates(default)`, or None if it failed.
    """

    env_id: str
    name: str
    parameter: str
    default: float
    scores: tuple[float | None, ...]

    def select_value(self) -> float:
        """Return the best candidate, with the task's `MIN_GAINS` added to the default's score."""
        sign = 1 if IDS[self.env_id][0].higher_is_better else -1
        ranks = {
            value: sign * score + MIN_GAINS[self.env_id] * (value == self.default)
            for value, score in zip(list_candidates(self.default), self.scores, strict=True)
            if score is not None
        }
        return max(ranks, key=ranks.__getitem__)


def collect_search(trials: Sequence[Run], parameter: str, default: float) -> Search:
    """Return the search of one method's trials, which must be one for each candidate."""
    trials = sorted(trials, key=lambda run: run.params[parameter])
    values, expected = [run.params[parameter] for run in trials], list_candidates(default)
    if values != expected:
        raise ValueError(f"trials must have each {parameter} of {expected} once, got {values}")
    if not any(run.ok for run in trials):
        raise ValueError(f"every trial of {trials[0].name} failed: {trials[0].error}")
    scores = tuple(run.validation_score for run in trials)
    return Search(trials[0].env_id, trials[0].name, parameter, default, scores)


def load_searches(path: Path = SEARCH_PATH) -> dict[tuple[str, str], Search]:
    """Return the searches in a CSV file, by env id and method name."""
    _, *rows = csv.reader(path.read_text(encoding="utf-8").splitlines())
    return {
        (env_id, name): Search(
            env_id, name, parameter, float(default), tuple(float(s) if s else None for s in scores)
        )
        for env_id, name, parameter, default, *scores in rows
    }


def save_search(search: Search, path: Path = SEARCH_PATH) -> None:
    """Add `search` to a CSV file, in place of that of its task and method."""
    searches = load_searches(path) | {(search.env_id, search.name): search}
    rows = [(*key, s.parameter, s.default, *s.scores) for key, s in sorted(searches.items())]
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([_CSV_HEADER, *rows])
    write_atomically(path, text.getvalue().encode())


def make_search_table(task_title: str, searches: Sequence[Search]) -> ReportTable:
    """Return the validation scores of one task's searches, with the selected one in bold."""
    rows, bold_cells = [], set()
    for index, search in enumerate(searches):
        cells = [EMPTY_CELL if score is None else format_number(score) for score in search.scores]
        rows.append([search.name, *cells, search.parameter, f"{search.default:g}"])
        bold_cells.add((index, 1 + list_candidates(search.default).index(search.select_value())))
    min_gain = MIN_GAINS[searches[0].env_id]
    header = ["method", "default ÷ 3", "default", "default × 3", "parameter", "its default"]
    notes = [f"The default is kept unless another value gains more than {min_gain:g}."]
    return ReportTable(f"Search on {task_title}", header, rows, notes, bold_cells)
