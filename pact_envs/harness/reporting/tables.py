"""One task's tables: each method's mean, spread and change from σ = 0."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile

from pact_envs.harness.reporting.document import (
    EMPTY_CELL,
    ReportTable,
    format_interval,
    format_number,
    format_percent,
    format_ratio,
)
from pact_envs.harness.reporting.grouping import (
    CellSummary,
    MethodResults,
    find_changed_files,
    format_keywords,
)
from pact_envs.harness.reporting.intervals import compute_difference_interval, compute_t_interval
from pact_envs.harness.reporting.labels import find_shared_observations, get_short_name
from pact_envs.harness.reporting.metrics import ReportedMetric
from pact_envs.harness.reporting.selection import ReportSection
from pact_envs.harness.results import Run
from pact_wrappers import STACKS

MAX_SIGMAS_PER_TABLE = 4  # further values continue in another table


@dataclass(frozen=True)
class TableColumn:
    """A column's header, its cells, and the indices of the rows that are set in bold."""

    header: str
    cells: list[str]
    bold_rows: set[int] = field(default_factory=set)


def make_table(title: str, columns: list[TableColumn], notes: list[str]) -> ReportTable:
    """Return a table of the columns that have any content."""
    columns = [c for c in columns if not set(c.cells) <= {EMPTY_CELL, ""}]
    rows = [list(row) for row in zip(*(column.cells for column in columns), strict=True)]
    bold_cells = {(row, index) for index, c in enumerate(columns) for row in c.bold_rows}
    return ReportTable(title, [column.header for column in columns], rows, notes, bold_cells)


def make_task_tables(section: ReportSection) -> Iterator[ReportTable]:
    """Yield the table of the score, and then one for each of the task's other metrics."""
    row_columns = _make_row_columns(section)
    for metric in section.task.metrics:
        for start in range(0, len(section.sigmas), MAX_SIGMAS_PER_TABLE):
            sigmas = section.sigmas[start : start + MAX_SIGMAS_PER_TABLE]
            columns = [*row_columns, *_make_metric_columns(section, metric, sigmas)]
            notes = _make_notes(section) if metric.key is None and not start else []
            yield make_table(f"{section.task.title}: {metric.description}", columns, notes)


def find_best_rows(cells: Sequence[CellSummary | None], higher_is_better: bool | None) -> set[int]:
    """Return the indices of the best means, down to the first that differs from the best.

    Otherwise a poor method would be marked only because its seeds disagree.
    """
    present = {index: cell for index, cell in enumerate(cells) if cell is not None}
    if higher_is_better is None or len(present) < 2:
        return set()
    ranking = sorted(present, key=lambda index: present[index].mean, reverse=higher_is_better)
    return set(takewhile(lambda index: _is_tied(present[ranking[0]], present[index]), ranking))


def _format_mean(cell: CellSummary, magnitude: float) -> str:
    """Return `mean ± standard deviation`, with the decimals that `magnitude` would get."""
    numbers = [cell.mean] if cell.std is None else [cell.mean, cell.std]
    return " ± ".join(format_number(n, _limit_magnitude(cell, magnitude)) for n in numbers)


def format_mean_interval(cell: CellSummary | None, magnitude: float) -> str:
    """Return the 95% interval of the mean, with the decimals of `format_cell`."""
    if cell is None:
        return EMPTY_CELL
    format_bound = partial(format_number, magnitude=_limit_magnitude(cell, magnitude))
    return format_interval(compute_t_interval(cell.values.values()), format_bound)


def _describe_version_differences(runs: list[Run]) -> list[str]:
    """Return a note that lists the libraries that have more than one version among `runs`."""
    versions = defaultdict(set)
    for run in runs:
        for library, version in run.versions.items():
            versions[library].add(str(version))
    differences = [
        f"{library} {' and '.join(sorted(values))}"
        for library, values in sorted(versions.items())
        if len(values) > 1
    ]
    return [f"Library versions differ: {', '.join(differences)}."] if differences else []


def _is_tied(best: CellSummary, cell: CellSummary) -> bool:
    if best.std is None and cell.std is None:  # one seed each gives no interval
        return cell.mean == best.mean
    low, high = compute_difference_interval(best.values, cell.values)
    return low <= 0 <= high


def _limit_magnitude(cell: CellSummary, magnitude: float) -> float:
    """One very large score in a table must not round the others to zero."""
    return min(magnitude, 10 * abs(cell.mean)) or magnitude


def count_seeds(method: MethodResults, sigmas: list[float]) -> int:
    """Return the largest number of runs that `method` has at one of `sigmas`."""
    return max(len(method.runs.get(sigma, ())) for sigma in sigmas)


def _make_row_columns(section: ReportSection) -> list[TableColumn]:
    methods, sigmas = section.methods, section.sigmas
    steps = [[run.steps_used or 0 for run in m.get_runs(sigmas) if run.ok] for m in methods]
    columns = [
        TableColumn("method", [method.label for method in methods]),
        TableColumn("steps", [f"{max(used):,.0f}" if used else EMPTY_CELL for used in steps]),
        TableColumn("seeds", [str(count_seeds(method, sigmas)) for method in methods]),
    ]
    episode_counts = [str(method.sample_run.eval_episodes) for method in methods]
    if len(set(episode_counts)) > 1:
        columns.append(TableColumn("episodes", episode_counts))
    return columns


def _make_metric_columns(
    section: ReportSection, metric: ReportedMetric, sigmas: list[float]
) -> Iterator[TableColumn]:
    methods, scale = section.methods, section.scale
    cells_by_sigma = {s: [method.summarize(s, metric.key) for method in methods] for s in sigmas}
    means = (abs(cell.mean) for cells in cells_by_sigma.values() for cell in cells if cell)
    magnitude = max(means, default=0.0)
    for sigma, cells in cells_by_sigma.items():
        texts = [
            format_cell(cell, magnitude, method, sigma, section.sigmas)
            for method, cell in zip(methods, cells, strict=True)
        ]
        yield TableColumn(f"σ = {sigma:g}", texts, find_best_rows(cells, metric.higher_is_better))
        yield TableColumn("95% interval", [format_mean_interval(c, magnitude) for c in cells])
        changes = [None if cell is None else cell.change for cell in cells]
        texts = [EMPTY_CELL if c is None else format_percent(c, signed=True) for c in changes]
        yield TableColumn("change", texts)
        if scale is not None and metric.key is None and (sigma or len(section.sigmas) == 1):
            texts = [format_ratio(scale.normalise(c.mean)) if c else EMPTY_CELL for c in cells]
            yield TableColumn("normalised", texts)


def format_cell(
    cell: CellSummary | None,
    magnitude: float,
    method: MethodResults,
    sigma: float,
    sigmas: list[float],
) -> str:
    """Return the cell at `sigma`, with its failed runs, or its seed count if that is lower."""
    failed_count = sum(not run.ok for run in method.runs.get(sigma, {}).values())
    if cell is None:
        return "failed" if failed_count else EMPTY_CELL
    text, seed_count = _format_mean(cell, magnitude), len(cell.values)
    if failed_count:
        return f"{text} ({failed_count} failed)"
    return text if seed_count == count_seeds(method, sigmas) else f"{text} (n = {seed_count})"


def _make_notes(section: ReportSection) -> list[str]:
    methods = section.methods
    runs = [run for method in methods for run in method.get_runs(section.sigmas)]
    episodes = " or ".join(map(str, sorted({run.eval_episodes for run in runs})))
    data = " or ".join(sorted({run.data for run in runs}))
    notes = [f"Mean ± standard deviation over seeds, each of {episodes} episodes. Data: {data}."]
    if len(methods) > 1 and all(count_seeds(method, section.sigmas) < 2 for method in methods):
        notes.append("Bold: the best score. With one seed, any difference may be noise.")
    elif len(methods) > 1:
        notes.append(
            "Bold: the best means, down to the first that can be told from the best at 95%."
        )
    if any(method.compute_changes(sigma) for method in methods for sigma in section.sigmas):
        notes.append(
            "Change: from the same seeds at σ = 0, of the row or else of its unstacked algorithm."
        )
    if section.scale is not None:
        notes.append(str(section.scale))
    if section.card is not None:
        notes.append(f"Validity card: {section.card.summary}.")
    if observations := find_shared_observations(methods):
        notes.append(f"Every learner sees {' and '.join(observations)}.")
    if any(run.privileged for run in runs):
        notes.append("A privileged method was given the true driver and σ.")
    for stack in sorted({run.stack for run in runs} & STACKS.keys()):
        if STACKS[stack].privileged:
            notes.append(f"The {STACKS[stack].label} {STACKS[stack].description}.")
    notes += [*section.notes, *_describe_shared_params(methods)]
    notes += _describe_version_differences(runs)
    for method in methods:
        if paths := find_changed_files(method.get_runs(section.sigmas)):
            notes.append(f"The runs of {method.label} read different versions of {paths[0]}.")
    if failed := [run for run in runs if not run.ok]:
        notes.append(f"Failed, and left out of the means: {len(failed)}. First: {failed[0].cause}")
    return notes


def _describe_shared_params(methods: list[MethodResults]) -> list[str]:
    """List the `params` that labels omit, for each algorithm that was given no `--name`."""
    shared: dict[str, set[str]] = {}
    for run in (method.sample_run for method in methods):
        if run.name == run.algorithm:
            params = set(format_keywords(run.params))
            shared.setdefault(get_short_name(run), params).intersection_update(params)
    return [f"{name} has {', '.join(sorted(params))}." for name, params in shared.items() if params]
