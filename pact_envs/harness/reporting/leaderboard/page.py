"""Writes the leaderboard page and its figures."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from string import Template

from pact_envs.harness.reporting.aggregates import collect_normalised_scores, make_normalised_table
from pact_envs.harness.reporting.document import EMPTY_CELL, ReportTable, format_ratio
from pact_envs.harness.reporting.formats.markdown import render_table
from pact_envs.harness.reporting.grouping import FIXED_POLICIES, MethodResults
from pact_envs.harness.reporting.leaderboard.findings import evaluate_findings, make_findings_table
from pact_envs.harness.reporting.leaderboard.plan import PAPER_TASKS
from pact_envs.harness.reporting.leaderboard.ranking_figure import (
    RankingData,
    collect_ranking_data,
    render_ranking,
)
from pact_envs.harness.reporting.leaderboard.rows import (
    has_smaller_budget,
    list_missing_rows,
    make_leaderboard_sections,
    rank_methods,
)
from pact_envs.harness.reporting.leaderboard.search import Search, make_search_table
from pact_envs.harness.reporting.selection import ReportSection
from pact_envs.harness.reporting.tables import (
    TableColumn,
    count_seeds,
    find_best_rows,
    format_cell,
    format_mean_interval,
    make_table,
)
from pact_envs.harness.reporting.validity import PASS, ValidityCard, compute_reference_cards
from pact_envs.harness.results import Run
from pact_envs.utils.files import write_atomically
from pact_registry import DEFAULT_SIGMA

PAGE_NAME = "leaderboard.md"
IMAGE_PATTERN = "images/leaderboard-*.png"
_TEMPLATE_PATH = Path(__file__).with_name("template.md")


def render_leaderboard(
    reference_runs: list[Run], searches: Sequence[Search] = ()
) -> tuple[str, dict[str, RankingData]]:
    """Return the page's Markdown, and the data of each figure by its path relative to the page."""
    sections = make_leaderboard_sections(reference_runs)
    cards = compute_reference_cards(reference_runs)
    default_titles = {card.title for card in cards}
    cards += [s.card for s in sections if s.card and s.task.title not in default_titles]
    rankings = []
    figures = {}
    for section in sections:
        rankings.append(render_table(_make_ranking_table(section)))
        if data := collect_ranking_data(section):
            path = IMAGE_PATTERN.replace("*", re.sub(r"\W+", "-", data.title).strip("-").lower())
            figures[path] = data
            rankings.append(f"![The ranking on {data.title}]({path})\n")
    env_ids = {section.task.sample_run.env_id for section in sections}
    if untrained := [card.title for card in cards if card.env_id not in env_ids]:
        rankings.append(f"No runs ship for {', '.join(untrained)}.\n")
    paper_sections = [
        replace(section, sigmas=[DEFAULT_SIGMA])
        for section in sections
        if section.task.sample_run.env_id in PAPER_TASKS
    ]
    text = Template(_TEMPLATE_PATH.read_text(encoding="utf-8")).substitute(
        verdicts=render_table(_make_verdict_table(cards)),
        rankings="\n".join(rankings),
        searches="\n".join(_render_searches(paper_sections, searches)),
        aggregates="\n".join(map(render_table, _make_aggregate_tables(paper_sections)))
        or "No method has a normalised score on two of the paper's tasks.\n",
        findings=render_table(make_findings_table(evaluate_findings(sections))),
        cards="\n".join(render_table(card.to_table()) for card in cards if card.learner)
        or "No task has runs of the reference learner.\n",
    )
    return text, figures


def write_leaderboard(
    reference_runs: list[Run], docs_directory: Path, searches: Sequence[Search] = ()
) -> None:
    """Write the page and its figures, and delete the figures that it no longer has."""
    text, figures = render_leaderboard(reference_runs, searches)
    (docs_directory / IMAGE_PATTERN).parent.mkdir(parents=True, exist_ok=True)
    for name in _list_differing_files(text, figures, docs_directory):
        if name == PAGE_NAME:
            write_atomically(docs_directory / name, text.encode())
        elif name in figures:
            write_atomically(docs_directory / name, render_ranking(figures[name]))
        else:
            (docs_directory / name).unlink()


def list_outdated_files(
    reference_runs: list[Run], docs_directory: Path, searches: Sequence[Search] = ()
) -> list[str]:
    """Return the relative paths that `write_leaderboard` would write or delete."""
    return _list_differing_files(*render_leaderboard(reference_runs, searches), docs_directory)


def _list_differing_files(
    text: str, figures: dict[str, RankingData], docs_directory: Path
) -> list[str]:
    existing = {
        path.relative_to(docs_directory).as_posix(): path
        for pattern in (PAGE_NAME, IMAGE_PATTERN)
        for path in docs_directory.glob(pattern)
    }
    current = {
        name
        for name, data in figures.items()
        if name in existing and data.compute_hash().encode() in existing[name].read_bytes()
    }
    if PAGE_NAME in existing and existing[PAGE_NAME].read_text(encoding="utf-8") == text:
        current.add(PAGE_NAME)
    return sorted({PAGE_NAME, *figures, *existing} - current)


def _make_verdict_table(cards: list[ValidityCard]) -> ReportTable:
    header = ["task", "verdict", *(criterion.name for criterion in cards[0].criteria)]
    rows = [[card.title, card.verdict, *(c.status for c in card.criteria)] for card in cards]
    return ReportTable("Verdicts", header, rows)


def _render_searches(sections: list[ReportSection], searches: Sequence[Search]) -> Iterator[str]:
    for section in sections:
        title, env_id = section.task.title, section.task.sample_run.env_id
        if members := [search for search in searches if search.env_id == env_id]:
            yield render_table(make_search_table(title, members))


def _make_aggregate_tables(sections: list[ReportSection]) -> Iterator[ReportTable]:
    """Yield the tables of the tasks whose card passes, and then those that include others."""
    passing = [section for section in sections if section.card and section.card.verdict == PASS]
    passing_titles = {section.task.title for section in passing}
    scores_by_tasks = {
        ", ".join(normalised.task_titles): normalised
        for group in (passing, sections)
        for normalised in collect_normalised_scores(group)
    }
    for tasks, normalised in scores_by_tasks.items():
        table = make_normalised_table(normalised)
        if titles := [title for title in normalised.task_titles if title not in passing_titles]:
            table.notes.append(f"The validity card does not pass on: {', '.join(titles)}.")
        labels = {
            method.cross_task_label
            for section in sections
            for method in section.methods
            if section.task.title in normalised.task_titles and has_smaller_budget(section, method)
        }
        if labels := labels & normalised.scores.keys():
            table.notes.append(f"With a smaller budget on some task: {', '.join(sorted(labels))}.")
        yield replace(table, title=f"{tasks}: normalised score (higher is better)")


def _make_ranking_table(section: ReportSection) -> ReportTable:
    task, sigmas = section.task, [0.0, DEFAULT_SIGMA]
    headline = None if task.entry is None else task.entry.headline
    extra_metrics = [metric for metric in task.metrics[1:] if metric.key == headline]
    header = ["method", "rank", "budget", "seeds", "σ = 0", f"σ = {DEFAULT_SIGMA:g}"]
    header += ["95% interval", "normalised", *(m.description for m in extra_metrics), "CPU seconds"]
    columns = [TableColumn(name, []) for name in header]
    magnitudes = {
        metric.key: max(
            (
                abs(c.mean)
                for m in section.methods
                for s in sigmas
                if (c := m.summarize(s, metric.key))
            ),
            default=0.0,
        )
        for metric in task.metrics
    }

    def format_metric(method: MethodResults, sigma: float, key: str | None = None) -> str:
        return format_cell(method.summarize(sigma, key), magnitudes[key], method, sigma, sigmas)

    def append_row(row: list[str], bold_column: int | None) -> None:
        if bold_column is not None:
            columns[bold_column].bold_rows.add(len(columns[0].cells))
        for column, text in zip(columns, row, strict=True):
            column.cells.append(text)

    for group in rank_methods(section):
        append_row([group.title, *[""] * (len(header) - 1)], 0)
        cells = [method.summarize(DEFAULT_SIGMA) for method in group.methods]
        best_rows = find_best_rows(cells, task.metrics[0].higher_is_better)
        for index, (method, cell) in enumerate(zip(group.methods, cells, strict=True)):
            scale = section.scale
            row = [
                method.label + ", control" * (method in group.controls),
                str(index + 1) if cell else EMPTY_CELL,
                _format_budget(section, method),
                str(count_seeds(method, sigmas)),
                *(format_metric(method, sigma) for sigma in sigmas),
                format_mean_interval(cell, magnitudes[None]),
                format_ratio(scale.normalise(cell.mean)) if cell and scale else EMPTY_CELL,
                *(format_metric(method, DEFAULT_SIGMA, metric.key) for metric in extra_metrics),
                _format_cpu_seconds(method),
            ]
            append_row(row, 5 if index in best_rows else None)
    title = f"{task.title}: {task.metrics[0].description}"
    return make_table(title, columns, _make_ranking_notes(section))


def _format_budget(section: ReportSection, method: MethodResults) -> str:
    if method.sample_run.algorithm in FIXED_POLICIES:
        return EMPTY_CELL
    return f"{method.sample_run.steps_budget:,}" + " (smaller)" * has_smaller_budget(
        section, method
    )


def _format_cpu_seconds(method: MethodResults) -> str:
    runs = method.get_finished_runs(DEFAULT_SIGMA)
    seconds = [run.cpu_seconds for run in runs if run.cpu_seconds is not None]
    return f"{fmean(seconds):,.1f}" if seconds else EMPTY_CELL


def _make_ranking_notes(section: ReportSection) -> list[str]:
    episodes = sorted({method.sample_run.eval_episodes for method in section.methods})
    notes = [f"Each run is scored on {' or '.join(map(str, episodes))} episodes."]
    if section.card is not None:
        notes.append(f"Validity card: {section.card.summary}.")
    if section.scale is not None:
        notes.append(str(section.scale))
    if missing := list_missing_rows(section):
        notes.append(f"Methods without a score: {', '.join(missing)}.")
    return notes
