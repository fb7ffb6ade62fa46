"""`report`: runs as tables and figures."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from pact_envs.harness.reporting.aggregates import (
    NormalisedScores,
    collect_normalised_scores,
    make_change_tables,
    make_normalised_table,
    make_profile_table,
)
from pact_envs.harness.reporting.document import Document, ReportFigure
from pact_envs.harness.reporting.formats import FORMATS, csv, html, latex, markdown, marl_eval
from pact_envs.harness.reporting.grouping import group_runs
from pact_envs.harness.reporting.reference import load_reference_runs
from pact_envs.harness.reporting.selection import (
    ReportSection,
    make_sections,
    rename_methods,
    select_best_settings,
    select_methods,
    select_sigmas,
)
from pact_envs.harness.reporting.tables import make_task_tables
from pact_envs.harness.results import Run, load_runs
from pact_envs.utils.extras import require_extra
from pact_envs.utils.files import PathLike

MAX_FIGURES = 12  # for the tasks, and again for the performance profiles
_DATA_RENDERERS = {"csv": csv.render_sections, "marl-eval": marl_eval.render_sections}
_DOCUMENT_RENDERERS = {
    "md": markdown.render_document,
    "html": html.render_document,
    "latex": latex.render_document,
    "latex-fragment": latex.render_fragment,
}


def report(
    runs: PathLike | Iterable[PathLike | Run] = (),
    *,
    reference: bool = False,
    format: str = "md",
    figures: PathLike | None = None,
    methods: str | Sequence[str] | None = None,
    sigma: float | Sequence[float] | None = None,
    best: bool = False,
    labels: Mapping[str, str] | None = None,
) -> str:
    """Summarise runs as tables and figures. No user code is imported or run.

    Args:
        runs: A directory of result files, several directories, or what `bench` returned.
        reference: Add the rows that ship with the package, for the benchmarks of `runs`.
        format: `"md"`, `"html"`, `"latex"`, `"latex-fragment"`, `"csv"` or `"marl-eval"`.
        figures: A directory to save the figures in. HTML embeds them in any case.
        methods: The rows and curves to show, in order, by label, algorithm name or stack. The
            first is the baseline of the probability of improvement.
        sigma: The values of σ to show.
        best: Keep only each method's `params` and `trust` with the best validation score.
        labels: A new label for each of some row labels.

    Returns:
        The report in `format`.

    Raises:
        ValueError: A result file is damaged, or an argument selects nothing.
    """
    if format not in FORMATS:
        raise ValueError(f"unknown format {format!r}; the formats are {', '.join(FORMATS)}")
    if draw_figures := figures is not None or format == "html":
        require_extra("matplotlib", "harness", "a report with figures")
    own_runs = load_runs(runs)
    tasks = group_runs(own_runs, load_reference_runs(own_runs))
    sections = make_sections(tasks, reference, include_idle=format in _DOCUMENT_RENDERERS)
    if not sections:
        raise ValueError("there is nothing to report: pass runs, or reference=True")
    sigmas = [sigma] if isinstance(sigma, int | float) else list(() if sigma is None else sigma)
    if sigmas:
        sections = select_sigmas(sections, sigmas)
    if methods:
        sections = select_methods(sections, [methods] if isinstance(methods, str) else methods)
    if best:
        sections = list(map(select_best_settings, sections))
    rename_methods(sections, labels or {})
    directory = None if figures is None else Path(figures)
    if directory is not None:
        directory.mkdir(parents=True, exist_ok=True)
    if format in _DATA_RENDERERS:
        if draw_figures:
            _make_document(sections, bool(methods), draw_figures, directory)
        return _DATA_RENDERERS[format](sections)
    document = _make_document(sections, bool(methods), draw_figures, directory)
    return _DOCUMENT_RENDERERS[format](document)


def _make_document(
    sections: list[ReportSection], is_ordered: bool, draw_figures: bool, directory: Path | None
) -> Document:
    document: Document = []
    for number, section in enumerate(sections, 1):
        document += (tables := list(make_task_tables(section)))
        if draw_figures and number > MAX_FIGURES:
            tables[0].notes.append(f"Only the first {MAX_FIGURES} tasks have a figure.")
        elif draw_figures:
            document += _render_figure(section, number, directory)
    baseline = sections[0].methods[0] if is_ordered else None
    for index, normalised in enumerate(collect_normalised_scores(sections, baseline)):
        document += [make_normalised_table(normalised), make_profile_table(normalised)]
        if draw_figures and index < MAX_FIGURES:
            document += _render_figure(normalised, len(sections) + index + 1, directory)
    return [*document, *make_change_tables(sections)]


def _render_figure(
    content: ReportSection | NormalisedScores, number: int, directory: Path | None
) -> list[ReportFigure]:
    from pact_envs.harness.reporting import figures, plotting  # these load Matplotlib

    with plotting.use_report_style():
        if isinstance(content, ReportSection):
            figure, title = figures.draw_task_figure(content), content.task.title
        else:
            figure = figures.draw_profile_figure(content)
            title = f"Performance profile of {content.title}"
        return [] if figure is None else [plotting.export_figure(figure, title, number, directory)]
