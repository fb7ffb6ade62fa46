"""One task's ranking as a dot plot with confidence intervals."""

import math
from dataclasses import dataclass

from matplotlib.figure import Figure

from pact_envs.harness.reporting.intervals import compute_t_interval
from pact_envs.harness.reporting.leaderboard.rows import rank_methods
from pact_envs.harness.reporting.plotting import encode_figure, get_line_style, use_report_style
from pact_envs.harness.reporting.selection import ReportSection
from pact_envs.utils.files import hash_json
from pact_registry import DEFAULT_SIGMA


@dataclass(frozen=True)
class RankingData:
    """Everything that the figure shows.

    Attributes:
        groups: By title, each method's label, mean and interval half-width (0 for one seed).
        unharmed_score: The reference learner's mean at σ = 0, if it has one.
    """

    title: str
    axis_label: str
    groups: dict[str, list[tuple[str, float, float]]]
    unharmed_score: float | None

    def compute_hash(self) -> str:
        """Return the digest to store in the image, whose pixels depend on Matplotlib."""
        rounded = [
            [title, label, f"{mean:.6g}", f"{half_width:.6g}"]
            for title, points in self.groups.items()
            for label, mean, half_width in points
        ]
        return hash_json([self.title, self.axis_label, rounded, f"{self.unharmed_score or 0:.6g}"])


def collect_ranking_data(section: ReportSection) -> RankingData | None:
    """Return the section's scores at σ = 3, or None if it has none."""
    groups: dict[str, list[tuple[str, float, float]]] = {}
    for group in rank_methods(section):
        for method in group.methods:
            if cell := method.summarize(DEFAULT_SIGMA):
                half_width = compute_t_interval(cell.values.values())[1] - cell.mean
                point = method.label, cell.mean, half_width if math.isfinite(half_width) else 0.0
                groups.setdefault(group.title, []).append(point)
    axis_label = f"{section.task.metrics[0].description} at σ = {DEFAULT_SIGMA:g}"
    unharmed_score = None if section.scale is None else section.scale.learner_score
    return RankingData(section.task.title, axis_label, groups, unharmed_score) if groups else None


def render_ranking(data: RankingData) -> bytes:
    """Return the figure as a PNG file."""
    labels: list[str] = []
    with use_report_style():
        row_count = sum(len(points) + 1 for points in data.groups.values())
        figure = Figure((7.5, 1.3 + 0.19 * row_count), layout="constrained")
        axes = figure.add_subplot(xlabel=f"{data.axis_label}: mean and 95% interval")
        for index, (title, points) in enumerate(data.groups.items()):
            group_labels, means, half_widths = zip(*points, strict=True)
            positions = range(len(labels) + 1, len(labels) + 1 + len(points))
            style = get_line_style(index)
            style["linestyle"] = "none"
            axes.errorbar(means, positions, xerr=half_widths, linewidth=1, **style)
            labels += [title, *group_labels]
        if data.unharmed_score is not None:
            axes.axvline(
                data.unharmed_score, color="grey", linestyle="--", label="unharmed learner"
            )
            figure.legend(loc="outside lower right", frameon=False)
        # The limits follow the means, since one wide interval would squeeze all rows together.
        scores = [mean for points in data.groups.values() for _, mean, _ in points]
        scores += [] if data.unharmed_score is None else [data.unharmed_score]
        if margin := 0.08 * (max(scores) - min(scores)):
            axes.set_xlim(min(scores) - margin, max(scores) + margin)
        axes.set_yticks(range(len(labels)), labels)
        for tick_label in axes.get_yticklabels():
            if tick_label.get_text() in data.groups:
                tick_label.set_fontweight("bold")
        axes.set(ylim=(len(labels) - 0.5, -0.5), title=data.title)
        axes.tick_params(axis="y", length=0)
        axes.grid(alpha=0.25)
        return encode_figure(figure, "png", {"Description": data.compute_hash()}, dpi=100)
