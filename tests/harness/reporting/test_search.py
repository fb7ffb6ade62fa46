from dataclasses import replace

import pytest

from pact_envs.harness.reporting.leaderboard.page import render_leaderboard
from pact_envs.harness.reporting.leaderboard.plan import ANT, URB
from pact_envs.harness.reporting.leaderboard.search import (
    Search,
    collect_search,
    load_searches,
    save_search,
)

SEARCH = Search(ANT, "MAPPO", "lr", 0.001, (1000.0, 1100.0, None))


@pytest.fixture
def make_trials(make_runs):
    """Return a run for each `lr`. Its test score is the negative of its validation score."""

    def make_trial(lr, score):
        [run] = make_runs([score and -score], name="MAPPO", params={"lr": lr})
        return replace(run, validation_score=score)

    return lambda scores: [make_trial(*item) for item in scores.items()]


@pytest.mark.parametrize(
    ("env_id", "scores", "expected"),
    [
        (ANT, (1000, 1100, 1280), 0.001),
        (ANT, (1300, 1100, 1400), 0.003),
        (ANT, (-5, None, None), 0.00033),
        (URB, (3.80, 3.90, 4.00), 0.00033),
        (URB, (3.88, 3.90, 4.00), 0.001),
    ],
)
def test_select_value(env_id, scores, expected):
    assert replace(SEARCH, env_id=env_id, scores=scores).select_value() == expected


def test_collect_search_reads_validation_scores(make_trials):
    trials = make_trials({0.003: None, 0.00033: 1000, 0.001: 1100})
    assert collect_search(trials, "lr", 0.001) == SEARCH


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ({0.001: 1, 0.003: 2}, r"each lr of \[0.00033, 0.001, 0.003\] once, got \[0.001, 0.003\]"),
        (dict.fromkeys([0.00033, 0.001, 0.003]), "every trial of MAPPO failed"),
    ],
)
def test_collect_search_rejects_incomplete_trials(make_trials, scores, message):
    with pytest.raises(ValueError, match=message):
        collect_search(make_trials(scores), "lr", 0.001)


def test_save_search_replaces_same_method(tmp_path):
    (path := tmp_path / "search.csv").write_text("header\n")
    other = replace(SEARCH, name="HAPPO")
    for search in (replace(SEARCH, default=0.1), other, SEARCH):
        save_search(search, path)
    assert list(load_searches(path).values()) == [other, SEARCH]


def test_search_table(make_card_runs, parse_markdown):
    text, _ = render_leaderboard(make_card_runs(), [SEARCH])
    [_, row] = parse_markdown(text).tables["Search on Ant"]
    assert row == ["MAPPO", "1,000", "1,100", "–", "lr", "0.001"]
    assert "**1,100**" in text
