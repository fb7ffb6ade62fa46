import shutil
from dataclasses import replace

import pytest

from pact_envs.harness.reporting.leaderboard import training
from pact_envs.harness.reporting.leaderboard.plan import OBERRHEIN, ROWS, format_row_label
from pact_envs.harness.reporting.leaderboard.search import SEARCH_PATH, load_searches, save_search
from pact_envs.harness.reporting.leaderboard.training import (
    SEARCH_SEED,
    get_default_step_size,
    main,
    make_params,
    search_row,
    select_rows,
    train_row,
)
from pact_envs.harness.reporting.reference import REFERENCE_DIRECTORY
from pact_envs.harness.results import load_runs


@pytest.fixture
def reference_directory(tmp_path):
    (directory := tmp_path / "reference").mkdir()
    shutil.copy(SEARCH_PATH, directory)
    return directory


def test_rows_match_shipped_runs():
    searches, runs_by_row = load_searches(), {}
    for run in load_runs(REFERENCE_DIRECTORY):
        label = format_row_label(run.name, run.stack, run.trust, run.headroom)
        runs_by_row.setdefault((run.env_id, label), []).append(run)
    assert sorted(runs_by_row) == sorted((row.env, row.label) for row in ROWS)
    for row in ROWS:
        runs = runs_by_row[row.env, row.label]
        expected = [(sigma, seed) for sigma in row.sigma for seed in range(row.seeds)]
        assert sorted((run.sigma, run.seed) for run in runs) == expected, row
        for run in runs:
            assert run.params == make_params(row, searches), row
            assert (run.algorithm, run.privileged) == (row.algorithm, row.privileged), row
            assert run.steps_budget == row.steps, row
            assert set(row.observe) <= set(run.observe), row


def test_every_method_has_search_around_default():
    rows = {(row.env, row.name): row for row in ROWS if row.has_search}
    searches = load_searches()
    assert searches.keys() == rows.keys()
    for key, search in searches.items():
        assert search.parameter == rows[key].step_size_parameter
        assert search.default == get_default_step_size(rows[key]), key


def test_main_reproduces_row(reference_directory, monkeypatch):
    monkeypatch.setattr(training, "ROWS", [replace(row, seeds=1) for row in ROWS])
    assert main(["mapdn-oberrhein", "Random", "--jobs", "1"], reference_directory) == 0
    expected = {
        run.sigma: pytest.approx(run.score, rel=1e-4)
        for run in load_runs(REFERENCE_DIRECTORY)
        if (run.env_id, run.name, run.seed) == (OBERRHEIN, "random", 0)
    }
    assert len(expected) == 2
    assert {run.sigma: run.score for run in load_runs(reference_directory)} == expected


def test_main_continues_after_row_with_missing_library(reference_directory, monkeypatch, capsys):
    [row] = select_rows("MAPDN", "idle")
    row = replace(row, sigma=(0.0,), seeds=1)
    unloadable = replace(row, name="other", algorithm="missing_library:train")
    monkeypatch.setattr(training, "ROWS", [unloadable, row])
    assert main(["--jobs", "1"], reference_directory) == 1
    assert "pact/MAPDN-v0, other: cannot load missing_library:train" in capsys.readouterr().err
    assert [run.name for run in load_runs(reference_directory)] == ["idle"]


def test_stack_trains_with_selected_step_size(reference_directory, tmp_path):
    [learner] = select_rows("MAPDN-Oberrhein", "MAPPO")
    arguments = {"steps": 64, "episodes": 1, "out": tmp_path / "runs"}
    search = search_row(learner, reference_directory, **arguments)
    trials = sorted(load_runs(tmp_path / "runs"), key=lambda run: run.params["lr"])
    assert [(run.params["lr"], run.seed, run.sigma) for run in trials] == [
        (lr, SEARCH_SEED, 3) for lr in (0.00067, 0.002, 0.006)
    ]
    path = reference_directory / SEARCH_PATH.name
    assert load_searches(path)[OBERRHEIN, "MAPPO"].scores == tuple(
        run.validation_score for run in trials
    )

    save_search(replace(search, scores=(-2, -2, -1)), path)
    train_row(replace(learner, stack="pact"), reference_directory, sigma=3, seeds=1, **arguments)
    [run] = load_runs(reference_directory)
    assert (run.stack, run.seed, run.params["lr"]) == ("pact", 0, 0.006)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Balance"], "task must be one of MAPDN-Oberrhein, VMAS-Balance, "),
        (["Ant", "IPPO"], "HAPPO, HATRPO, HAA2C, got 'IPPO'"),
        (["--search", "Ant", "MAPPO + PACT"], "MAPPO + PACT has no search of its own"),
    ],
)
def test_main_rejects_unknown_row(arguments, message, reference_directory, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments, reference_directory)
    assert message in capsys.readouterr().err
