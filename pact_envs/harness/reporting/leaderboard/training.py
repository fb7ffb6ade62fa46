"""Trains the leaderboard's rows and runs their searches. `scripts/reference` calls `main`."""

import argparse
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pact_envs.algorithms import load_learner_class
from pact_envs.harness import bench
from pact_envs.harness.reporting.leaderboard.plan import ROWS, Row
from pact_envs.harness.reporting.leaderboard.search import (
    SEARCH_PATH,
    Search,
    collect_search,
    list_candidates,
    load_searches,
    save_search,
)
from pact_envs.harness.reporting.reference import REFERENCE_DIRECTORY, update_reference_runs
from pact_envs.harness.results import Run
from pact_envs.harness.run import shorten_env_id
from pact_registry import DEFAULT_SIGMA, IDS

SEARCH_SEED = 1000  # no row is scored on it


def select_rows(task: str | None = None, label: str | None = None) -> list[Row]:
    """Return all rows, those of a `task` such as `VMAS-Balance`, or its row with `label`."""
    rows = list(ROWS)
    if task is not None:
        rows = _filter_rows(rows, [shorten_env_id(row.env) for row in rows], "task", task)
    if label is not None:
        rows = _filter_rows(rows, [row.label for row in rows], "row", label)
    return rows


def get_default_step_size(row: Row) -> float:
    """Return the value of `row.step_size_parameter` that the row has without a search."""
    if default := row.params.get(row.step_size_parameter, row.library_step_size):
        return default
    name = row.params["algorithm"]
    config_class = load_learner_class(name).config_class
    from pact_envs.algorithms.common.config import make_config  # it needs torch

    config = make_config(config_class, name, {}, IDS[row.env][0], row.steps)
    return getattr(config, row.step_size_parameter)


def make_params(row: Row, searches: Mapping[tuple[str, str], Search]) -> dict[str, Any]:
    """Return the row's parameters, with the step size that its method's search selected.

    A default is omitted, because reports tell methods apart by their parameters.
    """
    search = searches.get((row.env, row.name))
    if search is None or search.select_value() == search.default:
        return dict(row.params)
    return {**row.params, search.parameter: search.select_value()}


def train_row(row: Row, reference_directory: Path, **arguments: Any) -> list[Run]:
    """Run the scored seeds, and copy the finished ones to `reference_directory`.

    Args:
        arguments: For `bench`, in place of the row's. `out` is required.
    """
    searches = load_searches(reference_directory / SEARCH_PATH.name)
    runs = _run_row(row, params=make_params(row, searches), **arguments)
    update_reference_runs(runs, reference_directory)
    return runs


def search_row(row: Row, reference_directory: Path, **arguments: Any) -> Search:
    """Run one trial of each step size, and save the scores in `reference_directory`."""
    parameter, default = row.step_size_parameter, get_default_step_size(row)
    arguments |= {"sigma": DEFAULT_SIGMA, "first_seed": SEARCH_SEED, "seeds": 1}
    params = {key: value for key, value in row.params.items() if key != parameter}
    trials = _run_row(row, params=params, sweep={parameter: list_candidates(default)}, **arguments)
    search = collect_search(trials, parameter, default)
    save_search(search, reference_directory / SEARCH_PATH.name)
    return search


def main(arguments: Sequence[str] | None = None, directory: Path = REFERENCE_DIRECTORY) -> int:
    """Update the results in `directory`, and return 1 if a row is incomplete."""
    parser = argparse.ArgumentParser(
        prog="scripts/reference",
        description="Train the leaderboard's rows, and replace their files in pact_envs/reference.",
        epilog="HARL's rows need HARL in .venv. Afterwards, run scripts/leaderboard.",
    )
    add = parser.add_argument
    add("task", nargs="?", help="such as VMAS-Balance (default: all)")
    add("row", nargs="?", help='such as "MAPPO + PACT" (default: all)')
    add("--search", action="store_true", help="repeat the step-size searches instead")
    add("--jobs", type=int, default=2, metavar="N", help="runs at a time (default: 2)")
    out_help = "for the runs, from which an interrupted command resumes (default: runs/reference)"
    add("--out", type=Path, default="runs/reference", metavar="DIRECTORY", help=out_help)
    args = parser.parse_args(arguments)
    try:
        rows = select_rows(args.task, args.row)
        if args.search and not (rows := [row for row in rows if row.has_search]):
            raise ValueError(f"{args.row or args.task} has no search of its own")
    except ValueError as error:
        parser.error(str(error))
    status = 0
    for row in rows:
        title = f"{row.env}, {row.label}"
        try:
            if args.search:
                search = search_row(row, directory, jobs=args.jobs, out=args.out / "search")
                print(f"{title}: {search.parameter} = {search.select_value():g}")
            else:
                runs = train_row(row, directory, jobs=args.jobs, out=args.out)
                finished_count = sum(run.ok for run in runs)
                print(f"{title}: {finished_count} of {len(runs)} runs are finished")
                status |= finished_count < len(runs)
        except (ValueError, ImportError) as error:  # such as a library that only this row needs
            print(f"{title}: {error}", file=sys.stderr)
            status = 1
    return status


def _filter_rows(rows: list[Row], keys: list[str], parameter: str, value: str) -> list[Row]:
    selected = [row for row, key in zip(rows, keys, strict=True) if key.lower() == value.lower()]
    if not selected:
        choices = ", ".join(dict.fromkeys(keys))
        raise ValueError(f"{parameter} must be one of {choices}, got {value!r}")
    return selected


def _run_row(row: Row, **arguments: Any) -> list[Run]:
    fields = asdict(row)
    del fields["step_size_parameter"], fields["library_step_size"]
    return bench(suite="paper", **fields | arguments)
