"""The result files that ship with the package, and the reference learner."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pact_envs.harness.results import Run, load_runs, read_run, write_run
from pact_registry import Entry

REFERENCE_DIRECTORY = Path(__file__).parents[2] / "reference"
REFERENCE_ALGORITHM = "pact_envs.algorithms:train"


def load_reference_runs(own_runs: list[Run] | None = None) -> list[Run]:
    """Return the shipped runs on the envs of `own_runs`, or all of them if there are none."""
    runs = load_runs(sorted(REFERENCE_DIRECTORY.glob("[!.]*.json")))
    env_ids = {run.env_id for run in own_runs or ()}
    return [run for run in runs if run.env_id in env_ids or not env_ids]


def update_reference_runs(runs: Iterable[Run], directory: Path = REFERENCE_DIRECTORY) -> None:
    """Write the finished `runs` to `directory`, in place of those of their row and seed.

    A run's `inputs` are omitted, since they may name the machine's paths.
    """
    old_paths = {_make_run_key(read_run(path)): path for path in directory.glob("[!.]*.json")}
    for key, run in {_make_run_key(run): run for run in runs if run.ok}.items():
        write_run(replace(run, inputs={}), directory)
        if key in old_paths and old_paths[key].name != run.file_name():
            old_paths[key].unlink()


def get_reference_learner_name(entry: Entry | None) -> str:
    """Return the reference learner's `--set algorithm=` on a task."""
    return "iql" if entry is not None and entry.single_step_episodes else "mappo"


def is_reference_learner(run: Run, entry: Entry | None) -> bool:
    """Return whether `run` trained the reference learner without privileges or headroom."""
    name = str(run.params.get("algorithm", "mappo")).lower()  # as `train` reads it
    return (
        run.algorithm == REFERENCE_ALGORITHM
        and name == get_reference_learner_name(entry)
        and not (run.privileged or run.headroom)
    )


def _make_run_key(run: Run) -> tuple[object, ...]:
    return run.env_id, run.name, run.stack, run.trust, run.headroom, run.sigma, run.seed
