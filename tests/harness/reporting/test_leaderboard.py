from dataclasses import replace
from pathlib import Path

import pytest

from pact_envs import validate
from pact_envs.harness.reporting.leaderboard.findings import evaluate_findings
from pact_envs.harness.reporting.leaderboard.page import (
    list_outdated_files,
    render_leaderboard,
    write_leaderboard,
)
from pact_envs.harness.reporting.leaderboard.plan import ANT, BALANCE, OBERRHEIN, URB
from pact_envs.harness.reporting.leaderboard.rows import make_leaderboard_sections
from pact_envs.harness.reporting.leaderboard.search import load_searches
from pact_envs.harness.reporting.reference import (
    REFERENCE_ALGORITHM,
    REFERENCE_DIRECTORY,
    update_reference_runs,
)
from pact_envs.harness.results import load_runs, write_run
from pact_registry.suites import SUITES

DOCS_DIRECTORY = Path(__file__).parents[3] / "docs"
ROADS = {"env_id": URB, "metric": "minutes", "higher_is_better": False}
MAPPO = {"algorithm": REFERENCE_ALGORITHM, "params": {"algorithm": "mappo"}, "name": "MAPPO"}
IQL = MAPPO | {"params": {"algorithm": "iql"}, "name": "IQL"}
DRIVER_ORACLE = MAPPO | {"name": "Oracle-A(t)", "privileged": True, "observe": ["driver"]}
PACT = MAPPO | {"stack": "pact"}


def get_status(runs, claim):
    findings = evaluate_findings(make_leaderboard_sections(runs))
    return next(finding.status for finding in findings if claim in finding.claim)


def test_page_is_current():
    searches = list(load_searches().values())
    outdated = list_outdated_files(load_runs(REFERENCE_DIRECTORY), DOCS_DIRECTORY, searches)
    assert outdated == [], "run scripts/leaderboard"


def test_core_suite_lists_passing_tasks():
    cards = validate(load_runs(REFERENCE_DIRECTORY))
    assert set(SUITES["core"].benchmarks) == {c.env_id for c in cards if c.verdict == "pass"}


def test_reference_size():
    assert sum(path.stat().st_size for path in REFERENCE_DIRECTORY.rglob("*")) < 5_000_000


def test_update_replaces_runs_of_same_row_and_seed(make_runs, tmp_path):
    for run in make_runs([1, 2, 3], source_hash="old") + make_runs([4], stack="pact"):
        write_run(run, tmp_path)
    new_runs = make_runs([5, None], source_hash="new", inputs={"file:/home/a.py": "0"})
    update_reference_runs(new_runs, tmp_path)
    assert sorted(run.score for run in load_runs(tmp_path)) == [2, 3, 4, 5]
    assert not any(run.inputs for run in load_runs(tmp_path))


def test_outdated_files(make_card_runs, tmp_path):
    runs = make_card_runs()
    write_leaderboard(runs + make_card_runs(**ROADS), tmp_path)
    assert list_outdated_files(runs, tmp_path) == ["images/leaderboard-urb.png", "leaderboard.md"]
    write_leaderboard(runs, tmp_path)
    assert list_outdated_files(runs, tmp_path) == []
    changed = make_card_runs({"oracle": [90, 91, 92]})
    assert list_outdated_files(changed, tmp_path) == [
        "images/leaderboard-ant.png",
        "leaderboard.md",
    ]


def test_ranking(make_card_runs, make_runs, parse_markdown):
    runs = make_card_runs() + make_runs([90, 91, 92], **PACT, source_hash="edited")
    runs += make_runs([63, 64, 65], **DRIVER_ORACLE)
    runs += make_runs([70, 71, 72], name="HAPPO", steps_budget=50, cpu_seconds=7.0)
    text, _ = render_leaderboard(runs)
    page = parse_markdown(text)
    rows = page.tables["Ant: return (higher is better)"]
    assert [row[:2] for row in rows[1:]] == [
        ["Within the action space", ""],
        ["HAPPO", "1"],
        ["MAPPO", "2"],
        ["idle, control", "–"],
        ["random, control", "–"],
        ["May exceed the action space †", ""],
        ["MAPPO + PACT †", "1"],
        ["MAPPO + Overdrive †, control", "2"],
        ["MAPPO, control", "3"],
        ["Privileged information ‡", ""],
        ["MAPPO + oracle †‡", "1"],
        ["Oracle-A(t) (sees driver, privileged) ‡", "2"],
        ["MAPPO, control", "3"],
    ]
    happo = dict(zip(rows[0], rows[2], strict=True))
    assert (happo["budget"], happo["CPU seconds"]) == ("50 (smaller)", "7.0")
    assert happo["normalised"] == "0.70"
    missing = text.partition("Methods without a score: ")[2].splitlines()[0]
    assert "MAPPO + ESO" in missing
    assert "HATRPO" in missing
    assert "HAPPO" not in missing
    assert page.get_column("verdict", "Verdicts")["URB"] == "not established"


def test_reference_learner_aggregates_across_tasks(make_card_runs, parse_markdown):
    text, _ = render_leaderboard(make_card_runs() + make_card_runs({"overdrive": []}, **ROADS))
    assert parse_markdown(text).get_column("interquartile mean", "Ant, URB") == {
        "reference learner + oracle †‡": "0.98",
        "reference learner": "0.60",
    }


def test_passing_tasks_are_aggregated_first(make_card_runs, parse_markdown):
    runs = make_card_runs() + make_card_runs(env_id=OBERRHEIN)
    runs += make_card_runs({"overdrive": [97, 98, 99]}, env_id=BALANCE)
    text, _ = render_leaderboard(runs)
    titles = [title for title in parse_markdown(text).tables if "normalised score" in title]
    assert [title.partition(":")[0] for title in titles] == [
        "MAPDN-Oberrhein, Ant",
        "MAPDN-Oberrhein, VMAS-Balance, Ant",
    ]
    assert text.count("The validity card does not pass on: VMAS-Balance.") == 1


def test_smaller_budgets_are_disclosed(make_card_runs, make_runs):
    runs = []
    for env_id in (OBERRHEIN, BALANCE):
        runs += make_card_runs({"pact": [90, 91, 92]}, env_id=env_id)
        runs += make_runs([50, 51, 52], env_id=env_id, steps_budget=10, **DRIVER_ORACLE)
    text, _ = render_leaderboard(runs)
    assert "With a smaller budget on some task: Oracle-A(t) ‡." in text
    assert "of 1 that ran, 1 with a smaller budget" in text
    assert get_status(runs, "Balance: Oracle-A(t)") == "not tested"


def test_no_runs(parse_markdown):
    text, figures = render_leaderboard([])
    assert set(parse_markdown(text).get_column("status", "Findings").values()) == {"not tested"}
    assert not figures


@pytest.mark.parametrize(
    ("env_id", "claim", "fields", "reproducing", "contradicting"),
    [
        (BALANCE, "PACT keeps 83%", PACT, [82, 86, 83], [70, 71, 72]),
        (BALANCE, "Balance: Oracle-A(t)", DRIVER_ORACLE, [61, 60, 62], [80, 81, 83]),
        (BALANCE, "Balance: Oracle-A(t)", DRIVER_ORACLE, [61, 60, 62], [65, 95, 80]),
        (BALANCE, "Balance: no baseline", {"name": "DR"}, [70, 71, 73], [90, 93, 91]),
        (OBERRHEIN, "URLS falls behind", MAPPO | {"stack": "urls"}, [80, 82, 81], [91, 90, 92]),
        (OBERRHEIN, "ESO is worse", MAPPO | {"stack": "eso"}, [40, 42, 41], [70, 71, 73]),
        (OBERRHEIN, "at trust 1", PACT | {"trust": 1.0}, [95, 10, 96], [95, 94, 96]),
        (ANT, "same final return", PACT, [61, 60, 62], [90, 91, 93]),
        (ANT, "same final return", PACT, [61, 60, 62], [20, 100, 63]),
    ],
)
def test_finding_status(
    make_card_runs, make_runs, env_id, claim, fields, reproducing, contradicting
):
    runs = make_card_runs({} if fields is PACT else {"pact": [90, 91, 92]}, env_id=env_id)
    statuses = [
        get_status(runs + make_runs(scores, env_id=env_id, **fields), claim)
        for scores in (reproducing, contradicting, reproducing[:1], [])
    ]
    assert statuses == ["reproduced", "not reproduced", "not tested", "not tested"]


@pytest.mark.parametrize(("midpoint", "status"), [(55, "reproduced"), (30, "not reproduced")])
def test_learning_speed_finding(make_runs, midpoint, status):
    runs = make_runs([60] * 3, **MAPPO, curve=[[0, 0], [50, 30], [100, 60]])
    stacked = make_runs([60] * 3, **PACT, curve=[[0, 0], [50, midpoint], [100, 60]])
    assert get_status(runs + stacked, "sooner") == status
    without_checkpoints = [replace(run, curve=[[100, 60]]) for run in stacked]
    assert get_status(runs + without_checkpoints, "sooner") == "not tested"


@pytest.mark.parametrize(("minutes", "status"), [(10.2, "reproduced"), (11, "not reproduced")])
def test_roads_findings(make_runs, minutes, status):
    runs = make_runs([10] * 3, sigma=0.0, **IQL, **ROADS)
    runs += make_runs([minutes - 0.01, minutes, minutes + 0.01], **IQL, **ROADS)
    assert get_status(runs, "learners lose") == status
    assert get_status(runs, "best learner") == "not tested"
    assert get_status(runs + make_runs([10.5] * 3, name="VDN", **ROADS), "best learner") == status


def test_best_learner_is_compared_on_shared_seeds(make_runs):
    runs = make_runs([10, 10, 10, 5, 5], **IQL, **ROADS)
    runs += make_runs([11, 11.1, 11, 6, 6.1], name="VDN", **ROADS)  # the best unpaired mean
    assert get_status(runs, "best learner") == "reproduced"
    runs += make_runs([9, 9.1, 9], name="QMIX", **ROADS)
    assert get_status(runs, "best learner") == "not reproduced"


def test_lead_must_hold_against_every_baseline(make_card_runs, make_runs):
    runs = make_card_runs({"pact": [90, 91, 92]}, env_id=BALANCE)
    runs += make_runs([89, 90.1, 91], name="DR", env_id=BALANCE)
    assert get_status(runs, "Balance: no baseline") == "reproduced"
    runs += make_runs([95, 80, 91], name="LIAM", env_id=BALANCE)  # a larger but uncertain lead
    assert get_status(runs, "Balance: no baseline") == "not reproduced"
