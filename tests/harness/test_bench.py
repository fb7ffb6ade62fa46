import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from harness.bench_helpers import (
    ANT,
    COMMAND,
    FLAGS,
    LOGGER,
    ONE_RUN,
    RESUMABLE,
    USER_TASK,
    has_exited,
    read_log,
    run_shell_script,
    wait_until,
)
from pact_envs import bench, load_policy
from pact_envs.cli import main
from pact_envs.harness.execution import grid
from pact_envs.harness.execution.data import DataDirectory
from pact_envs.harness.results import load_runs
from pact_envs.harness.state_files import STATE_FILE_NAME
from pact_registry.suites import SUITES


def test_failure_is_confined_to_its_run(write_source, capfd):
    script = """
        import os, signal, numpy as np

        def train(task):
            env = task.vector_env(1, autoreset_mode="SameStep")
            kind = int(env.reset()[1]["sigma"][0, 0])
            if kind == 1:
                os.kill(os.getpid(), signal.SIGKILL)
            while kind == 2:
                env.step(np.zeros((1, 4, 2)))
            if kind == 3:
                raise SystemExit("first line\\nsecond line")
            actions = {4: np.zeros(3), 5: np.full((4, 2), np.nan)}.get(kind, np.zeros((4, 2)))
            return lambda obs, info: actions
    """
    write_source("failing.py", script)
    arguments = [
        "bench",
        "failing:train",
        *FLAGS,
        "--privileged",
        "--seeds",
        "1",
        "--sigma",
        *"123456",
    ]
    assert main(arguments) == 1
    died, over_budget, exited, shape, nan, succeeded = load_runs("runs")
    assert "died" in died.error
    assert ("took 22 steps" in over_budget.cause, over_budget.steps_used) == (True, 22)
    assert exited.cause == "SystemExit: first line second line"
    assert "shape (3,)" in shape.cause
    assert "NaN" in nan.cause
    assert all(run.error.startswith("Traceback") and run.score is None for run in (shape, nan))
    assert succeeded.ok
    out, err = capfd.readouterr()
    assert out.startswith("1 of 6 runs are finished in runs; 5 failed")
    assert err.count("failed: Ant") == 5
    assert "failing:train: 6/6\n" in err


def test_first_seed_offsets_seeds():
    flags = [*FLAGS, "--sigma", "3", "--seeds", "2", "--first-seed", "1000"]
    assert main(["bench", "idle", *flags]) == 0
    assert [run.seed for run in load_runs("runs")] == [1000, 1001]
    with pytest.raises(ValueError, match=r"first_seed must .* got -1"):
        bench("idle", first_seed=-1, **ANT)


def test_timeout_fails_run_and_rerun_retries(write_source):
    write_source("logger.py", LOGGER), write_source("pause-1", "")
    [run] = bench("logger:train", sigma=3, seeds=1, timeout=0.2, **ANT)
    assert run.cause == "the run was stopped at its timeout of 0.2 s"
    assert all(has_exited(pid) for _, pid in read_log())
    Path("pause-1").unlink()
    assert [run.ok for run in bench("logger:train", sigma=3, seeds=1, **ANT)] == [True]
    assert [run.ok for run in load_runs("runs")] == [True]


@pytest.mark.parametrize("stop_signal", [signal.SIGKILL, signal.SIGINT])
def test_killed_command_stops_runs_and_rerun_completes(write_source, stop_signal):
    write_source("logger.py", LOGGER), write_source("pause-2", "")
    arguments = ["logger:train", *FLAGS, "--sigma", "3", "--seeds", "2"]

    def restore_sigint():  # a shell's background job, and its subprocesses, would ignore Ctrl-C
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    command = subprocess.Popen(
        [*COMMAND, *arguments], stderr=subprocess.DEVNULL, preexec_fn=restore_sigint
    )
    try:
        wait_until(lambda: len(read_log()) == 2 and list(Path("runs").glob("*.json")))
        command.send_signal(stop_signal)
        assert command.wait(60) == (130 if stop_signal == signal.SIGINT else -stop_signal)
    finally:
        command.kill()
    wait_until(lambda: has_exited(read_log()[1][1]))
    [finished_run] = load_runs("runs")
    assert main(["bench", *arguments]) == 0
    first, interrupted, again = (seed for seed, _ in read_log())
    assert first != interrupted == again
    assert load_runs("runs")[0] == finished_run


def test_concurrent_commands_lose_no_file(write_source):
    write_source("logger.py", LOGGER)
    arguments = [*COMMAND, "logger:train", *FLAGS, "--seeds", "3"]
    commands = [subprocess.Popen(arguments, stderr=subprocess.DEVNULL) for _ in range(2)]
    assert [command.wait() for command in commands] == [0, 0]
    assert [run.ok for run in load_runs("runs")] == [True] * len(list(Path("runs").glob("*.json")))
    assert len(load_runs("runs")) == len(read_log()) == 6  # no run was executed twice
    assert all(callable(load_policy(run)) for run in load_runs("runs"))


def test_full_disk_damages_no_result(write_source):
    [finished_run] = bench("host", sigma=3, seeds=1, **ANT)

    def limit_file_size():  # a file cannot grow past it, as on a full disk
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    arguments = [*COMMAND, "host", *FLAGS, "--sigma", "3", "--seeds", "1", "--name", "x" * 50_000]
    result = subprocess.run(arguments, preexec_fn=limit_file_size, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "cannot write" in result.stderr
    assert load_runs(list(Path("runs").glob("*.json"))) == [finished_run]


def test_function_algorithm_result_fields(write_source, tmp_path):
    level = 0.25

    def train(task):
        assert task.params == {"lr": 3e-4}
        task.checkpoint(lambda obs, info: [[0.0, 0.0]] * 4)
        env = task.env()
        env.reset()
        env.step([[level, level]] * 4)
        return lambda obs, info: [[level, level]] * 4

    [run] = bench(train, sigma=3, seeds=1, params={"lr": 3e-4}, **ANT)
    assert run.ok, run.error
    [text] = [path.read_text() for path in Path("runs").glob("*.json")]
    record = json.loads(text)
    assert (record["schema"], record["steps_used"], record["steps_budget"]) == (2, 1, 20)
    assert [steps for steps, _ in record["curve"]] == [0, 1]
    assert [episode["phase"] for episode in record["episodes"]] == [0, 0.5]
    assert run.score == pytest.approx(sum(episode["return"] for episode in record["episodes"]) / 2)
    assert all(key.startswith("package:") for key in record.pop("inputs"))
    assert json.dumps(record).count("/") == text.count("pact/Ant-v0") == 1
    assert run.validation_score == pytest.approx(run.curve[-1][1])
    assert run.validation_score != run.score


def test_host_ignores_appended_observations(write_source):
    plain, appended = (
        bench("host", sigma=3, seeds=1, observe=keys, **ANT) for keys in ((), "sent")
    )
    assert plain[0].score == appended[0].score is not None


def test_data_directory_is_hashed_and_sent(write_source, tmp_path):
    table = write_source("town/trips.csv", "1,2")
    write_source("town/.git/HEAD", "a"), write_source("copy/trips.csv", "1,2")
    data = DataDirectory.from_path("town")
    packed = data.load_contents()
    assert data.hash == DataDirectory.from_path("copy").hash
    with pytest.raises(ValueError, match="has changed since"), data.open_directory():
        table.write_text("1,30")
    assert DataDirectory.from_path("town").hash != data.hash
    with packed.open_directory() as directory:
        assert (directory.name, (directory / "trips.csv").read_text()) == ("town", "1,2")
    assert not directory.exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere:train"], "No module named 'nowhere'"),
        (["broken.py:train"], "cannot load broken.py:train: SyntaxError"),
        (["json:nothing"], "no attribute 'nothing'"),
        (["missing.py:train"], "there is no file missing.py"),
        (["train"], "module:function, file.py:function, host, idle, random"),
        (["host", "--env", "pact/Moon-v0"], "unknown env 'pact/Moon-v0'"),
        (["host", "--env", "pact/Ant-sigma1-v0", "--sigma", "2"], "contradicts"),
        (["host", "--stack", "magic"], "unknown stack 'magic'"),
        (["host", "--suite", "huge"], "unknown suite 'huge'"),
        (["host", "--sigma", "nan"], "sigma must be a finite"),
        (["host", "--seeds", "0"], "seeds must be"),
        (["host", "--seeds", "1000000000"], "the limit is 100,000"),
        (["host", "--steps", "1.5"], "expected a whole number"),
        (["host", "--trust", "2"], "trust must be"),
        (["host", "--jobs", "0"], "jobs must be"),
        (["host", "--timeout", "0"], "timeout must be"),
        (["host", "--set", "lr=0.1", "lr=0.3"], "'lr' is given twice"),
        (["host", "--env-set", "max_cycles=5"], "'max_cycles' is given twice"),
        (["host", "--set", "a=1", "--sweep", "a=1,2"], "'a' is in both --set and --sweep"),
        (["host", "--sweep", "a=1,,2"], "no empty value"),
        (["host", "--sweep", *(f"{key}=1,2,3,4" for key in "abcdefghijklmnop")], "the limit is"),
        (["host", "--stack", "broken.py:wrap"], "cannot load broken.py:wrap: SyntaxError"),
        (["host", "--env", "nowhere:lab/Mine-v0"], "No module named 'nowhere'"),
        (["idle", "--set", "lr=1"], "idle has no parameters"),
        (["host", "--set", "lr"], "expected KEY=VALUE"),
        (["host", "--set", "lr=NaN"], "must fit in JSON"),
        (["host", "--set", "host=nobody"], "no host 'nobody'"),
        (["host", "--env-set", "legs=6"], "keyword argument 'legs'"),
        (["host", "--env-set", "data_path=void"], "must be a directory, got void"),
        (["host", "--observe", "driver"], "must be marked privileged"),
        (["host", "--out", "broken.py"], "cannot write results to broken.py"),
    ],
)
def test_bad_input_is_one_line_before_any_run(write_source, get_error_line, arguments, cause):
    write_source("broken.py", "def train(")
    assert cause in get_error_line("bench", arguments[0], *FLAGS, *arguments[1:])
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("module", "extra", "arguments"),
    [
        ("loky", "harness", []),
        ("tensorboard", "tensorboard", ["--tensorboard"]),
        ("gymnasium_robotics", "ant", []),
        ("distributed", "dask", ["--scheduler", "127.0.0.1:1"]),
    ],
)
def test_missing_extra_gives_install_line(
    write_source, get_error_line, monkeypatch, module, extra, arguments
):
    monkeypatch.setitem(sys.modules, module, None)  # how Python marks a module as absent
    assert f'pip install ".[{extra}]"' in get_error_line("bench", "host", *FLAGS, *arguments)


def test_damaged_result_stops_rerun(write_source, get_error_line):
    arguments = ["bench", "host", *FLAGS, "--sigma", "3", "--seeds", "1"]
    assert main(arguments) == 0
    [path] = Path("runs").glob("*.json")
    os.truncate(path, 100)
    assert f"{path} is damaged" in get_error_line(*arguments)
    assert path.stat().st_size == 100


@pytest.mark.example("evolution.py")
def test_evolution_example_beats_idle(root, write_source):
    settings = {"env": "pact/MAPDN-Oberrhein-v0", "sigma": 0, "seeds": 1, "episodes": 8}
    [run] = bench(f"{root}/examples/evolution.py:train", steps=100_000, **settings)
    [idle] = bench("idle", **settings)
    assert run.ok, run.error
    assert run.score > idle.score
    assert "pandapower" in run.versions


@pytest.mark.example("benchmark.yml")
def test_workflow_example_writes_both_tables(root, tmp_path):
    text = (root / "examples" / "benchmark.yml").read_text()
    text = text.replace("100000", "8000 --sigma 3 --stack pact").replace("--seeds 5", "--seeds 2")
    steps = yaml.safe_load(text)["jobs"]["benchmark"]["steps"]
    train, *rest = (step["run"] for step in steps if step.get("run", "").startswith("pact-envs"))
    shutil.copy(root / "examples" / "evolution.py", tmp_path)
    run_shell_script(
        "\n".join([train, "cp -r runs baseline", *rest]), tmp_path, GITHUB_STEP_SUMMARY="summary.md"
    )
    summary = (tmp_path / "summary.md").read_text()
    assert summary.startswith("### Pass")
    assert "| evolution.py:train + PACT" in summary
    assert "<table" in (tmp_path / "runs" / "report.html").read_text()


def list_suite_conditions(name, env_ids=(), **overrides):
    suite = SUITES[name]
    defaults = {"sigmas": [], "trusts": [], "env_kwargs": {}, "observe": []}
    keywords = defaults | {"stacks": suite.stacks, "steps": None, "episodes": None} | overrides
    return grid.list_conditions(suite, grid.select_envs(suite, env_ids, True), **keywords)


def test_paper_suite_conditions():
    conditions = list_suite_conditions("paper", observe=["driver"])
    assert (len(conditions), SUITES["paper"].seeds) == (4 * 2 * 2, 5)
    assert {condition["sigma"] for condition in conditions} == {0, 3}
    assert {condition["env_id"]: condition["observe"] for condition in conditions} == {
        "pact/MAPDN-Oberrhein-v0": ["shortfall", "channels", "driver"],
        "pact/VMAS-Balance-v0": ["shortfall", "driver"],
        "pact/Ant-v0": ["driver"],
        "pact/URB-v0": ["driver"],
    }


def test_robustness_suite_runs_one_fault_at_a_time(write_source):
    runs = bench("host", suite="robustness", stack="pact", seeds=1, **ANT)
    assert [len(run.env_kwargs) for run in runs] == [1] + [2] * 12
    assert len({run.score for run in runs} - {None}) == 13


@pytest.mark.parametrize(("env_kwargs", "expected"), [({}, 100), ({"period": 8}, 8)])
def test_single_step_episode_count_follows_period(env_kwargs, expected):
    conditions = list_suite_conditions("standard", ["pact/URB-v0"], env_kwargs=env_kwargs)
    assert {(c["eval_episodes"], c["steps_budget"]) for c in conditions} == {(expected, 1000)}


def test_sweep_trusts_and_user_stack(write_source):
    write_source("a.py", "def train(task):\n return lambda obs, info: [[task.params['x']] * 2] * 4")
    stack_source = "from pact_wrappers import PACT\ndef wrap(env, trust):\n return PACT(env, trust)"
    stack_path = write_source("mine.py", stack_source)
    arguments = ["bench", "a:train", *FLAGS, "--sigma", "3", "--seeds", "1", "--trust", "0.5", "1"]
    arguments += ["--sweep", "x=0.2,0.4", "y=[1,2]", "--stack", "none", "pact", "mine.py:wrap"]
    assert main(arguments) == 0
    runs = load_runs("runs")
    scores = {(run.params["x"], run.stack, run.trust): run.score for run in runs}
    assert len(runs) == len(scores) == 2 * (1 + 2 + 2)
    assert len(set(scores.values())) == 6
    assert scores[0.4, "mine.py:wrap", 0.5] == scores[0.4, "pact", 0.5]
    assert all(run.params["y"] == [1, 2] for run in runs)
    stack_path.write_text(stack_source + "  # changed")
    assert main(arguments) == 0
    assert len(load_runs("runs")) == 14


def test_idle_and_random_policies(write_source):
    [idle], [random] = (bench(name, **ONE_RUN) for name in ("idle", "random"))
    assert (idle.steps_used, random.steps_used) == (0, 0)
    assert not load_policy(idle)(None, {}).any()
    assert load_policy(idle)(None, {"free_flow": np.array([[3, 2], [1, 5]])}).tolist() == [1, 0]
    policy = load_policy(random)
    actions = np.array([policy(None, {}) for _ in range(200)])
    assert (actions.min(), actions.max()) == pytest.approx((-1, 1), abs=0.02)


def test_killed_run_resumes_to_same_result(write_source, get_error_line):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    write_source("resumable.py", RESUMABLE), write_source("kill.flag", "")
    settings = ONE_RUN | {"sweep": {"flag": ["absent", "kill"]}, "tensorboard": True}
    expected, killed = bench("resumable:train", **settings)
    assert "died" in killed.error
    state_path = killed.output_directory / STATE_FILE_NAME
    state = state_path.read_bytes()
    state_path.write_bytes(state[:-1])
    flags = [*FLAGS, "--sigma", "3", "--seeds", "1", "--set", "flag=kill"]
    assert f"{state_path} is damaged" in get_error_line("bench", "resumable:train", *flags)
    state_path.write_bytes(state)
    _, resumed = bench("resumable:train", **settings)
    assert (resumed.score, resumed.curve, resumed.steps_used) == (expected.score, expected.curve, 9)
    assert resumed.output_directory == killed.output_directory != expected.output_directory
    assert "sigma" not in resumed.output_directory.name
    assert (resumed.output_directory / "iterations").read_text() == "012"
    events = EventAccumulator(str(resumed.output_directory / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("reward")] == [3, 6, 9]
    assert events.Scalars("validation_score")[-1].value == pytest.approx(resumed.validation_score)


def test_unclosed_files_and_exit_handlers_are_completed(write_source):
    script = """
        import atexit, numpy as np

        def train(task):
            global log
            log = (task.output_directory / "log").open("w")
            log.write("trained")
            atexit.register(log.write, ", exited")
            return lambda obs, info: np.zeros((4, 2))
    """
    write_source("careless.py", script)
    [run] = bench("careless:train", **ONE_RUN)
    assert (run.output_directory / "log").read_text() == "trained, exited"


def test_user_task_and_async_vector_env_inside_bench(write_source, isolated_registry):
    script = """
        import gymnasium as gym, numpy as np

        def train(task):
            env = gym.vector.AsyncVectorEnv([task.env] * 2, context=task.params["context"])
            obs, _ = env.reset()
            assert not np.array_equal(obs[0], obs[1])
            env.step(obs)
            env.close()
            return lambda obs, info: obs
    """
    write_source("vectorised.py", script)
    write_source("async_task.py", USER_TASK.format(name="Async", length=5))
    sweep = {"context": [None, "spawn", "forkserver"]}
    env = "async_task:lab/Async-v0"
    runs = bench("vectorised:train", env=env, sigma=3, seeds=1, episodes=2, sweep=sweep, jobs=2)
    assert [(run.error, run.steps_used) for run in runs] == [(None, 2)] * 3
    assert {(run.env_id, run.env_module) for run in runs} == {("lab/Async-v0", "async_task")}
    assert len(load_runs("runs")) == 3


def test_task_registered_in_main_script(write_source):
    script = """
    [run] = pact_envs.bench(train, env="lab/Script-v0", sigma=3, seeds=1, episodes=2)
    print(run.episodes[0]["length"], run.env_hash)
    """
    outputs = []
    for length in (4, 5):
        path = write_source("script.py", USER_TASK.format(name="Script", length=length) + script)
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
        outputs.append(subprocess.check_output([sys.executable, path], env=environment).split())
    assert [length for length, _ in outputs] == [b"4", b"5"]
    assert outputs[0][1] != outputs[1][1]
    assert main(["evaluate", "runs", "--out", "again"]) == 0  # where the id is not registered
    scores = [sorted(run.score for run in load_runs(name)) for name in ("runs", "again")]
    assert scores[0] == scores[1]
