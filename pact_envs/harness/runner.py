"""`bench`: trains and scores an algorithm on a grid of runs, and saves each run as it ends."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

from pact_envs.harness.execution import grid
from pact_envs.harness.execution.data import DataDirectory
from pact_envs.harness.execution.dispatch import RunExecutor, dispatch_runs
from pact_envs.harness.execution.job import JobSpec, RunRequest
from pact_envs.harness.execution.local import LocalExecutor
from pact_envs.harness.execution.store import ResultStore
from pact_envs.harness.execution.tensorboard_events import export_events
from pact_envs.harness.execution.user_code import (
    add_named_modules,
    hash_algorithm,
    resolve_algorithm,
    resolve_task,
)
from pact_envs.harness.run import Run, RunSettings
from pact_envs.policy import Policy
from pact_envs.utils.extras import require_extra
from pact_envs.utils.files import PathLike
from pact_registry import BENCHMARKS
from pact_wrappers.validation import validate_integer

if TYPE_CHECKING:
    from pact_envs.harness.task import Task


def bench(
    algorithm: "str | Callable[[Task], Policy]",
    *,
    suite: str = "standard",
    env: str | Sequence[str] = (),
    sigma: float | Sequence[float] = (),
    stack: grid.Stack | Sequence[grid.Stack] = (),
    seeds: int | None = None,
    first_seed: int = 0,
    steps: int | None = None,
    episodes: int | None = None,
    params: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    observe: str | Sequence[str] = (),
    headroom: bool = False,
    privileged: bool = False,
    trust: float | Sequence[float] | None = None,
    name: str | None = None,
    tensorboard: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    timeout: float | None = None,
    out: PathLike = "runs",
) -> list[Run]:
    """Train and score an algorithm once for each env, σ, stack, trust, swept value and seed.

    Bad input raises before any run starts. A run that fails raises nothing: check its `ok`.

    Args:
        algorithm: `train(task) -> policy`, `"module:train"`, `"file.py:train"`, `"host"`, `"idle"`
            or `"random"`.
        suite: Gives the envs, σ, stacks, seeds, steps and episodes that are not given here.
        env: Registered ids. `"module:id"` imports the module that registers the id.
        sigma: The severities.
        stack: The methods between the algorithm and the env: built-in names, or functions
            `(env) -> env` and their `"module:function"` or `"file.py:function"`.
        seeds: How many.
        first_seed: The number of the first, so that a search can avoid the seeds that are reported.
        steps: Each run's training budget.
        episodes: How many to score.
        params: For the algorithm, as `task.params`.
        sweep: More parameters, each with a list of values. Every combination is run.
        env_kwargs: For the envs, such as `data_path`.
        observe: `info` keys to append to the observations, after those of the suite.
        headroom: Let the algorithm send whatever a compensator can.
        privileged: Put the privileged keys in `info`, and mark the runs.
        trust: One value or several, for the stacks that have one, in place of their defaults.
        name: What reports call the algorithm.
        tensorboard: Also write each run's metrics as TensorBoard events.
        jobs: How many runs at a time, on this machine.
        scheduler: The address of a Dask scheduler, to run there instead.
        timeout: The seconds after which a run is stopped and counts as failed.
        out: The directory of the results. A finished run there is reused if nothing that it read
            has changed, and an unfinished one resumes from its saved state.

    Returns:
        Every run of the grid, seed by seed, whether it is new or was found in `out`.
    """
    jobs, timeout = grid.validate_limits(jobs, timeout)
    if scheduler is not None:
        if jobs > 1:
            raise ValueError(f"jobs must be 1 with a scheduler, which has its own size, got {jobs}")
        require_extra("distributed", "dask", "--scheduler")
    if tensorboard:
        require_extra("tensorboard", "tensorboard", "--tensorboard")
    env_kwargs = grid.convert_to_json("env_kwargs", env_kwargs)
    data_path = env_kwargs.pop("data_path", None)
    data = None if data_path is None else DataDirectory.from_path(str(data_path))
    algorithm_code = resolve_algorithm(algorithm)
    defaults = grid.get_suite(suite)
    envs = grid.select_envs(defaults, grid.as_list(env), is_remote=scheduler is not None)
    stack_names, stacks = grid.resolve_stacks(grid.as_list(stack) or defaults.stacks)
    conditions = grid.list_conditions(
        defaults,
        envs,
        sigmas=grid.validate_sigmas(sigma),
        stacks=stack_names,
        trusts=grid.validate_trusts(trust),
        env_kwargs=env_kwargs,
        observe=grid.as_list(observe),
        steps=steps,
        episodes=episodes,
    )
    seed_count = validate_integer("seeds", defaults.seeds if seeds is None else seeds, 1)
    first_seed = validate_integer("first_seed", first_seed, 0)
    user_envs = {env.entry.id: env for env in envs if env.entry not in BENCHMARKS}
    tasks = {key: resolve_task(env.entry, env.module) for key, env in user_envs.items()}
    algorithms, variants = {}, list[dict[str, Any]]()
    for run_params in grid.expand_sweep(params, sweep, seed_count * len(conditions)):
        code = add_named_modules(algorithm_code, run_params)
        algorithms[source_hash := hash_algorithm(code, run_params)] = code
        variants.append({"params": run_params, "source_hash": source_hash})
    code_hashes = {key: code.source_hash for key, code in (stacks | tasks).items()}
    planned = [
        RunSettings(
            algorithm=algorithm_code.name,
            data_hash=None if data is None else data.hash,
            headroom=bool(headroom),
            privileged=bool(privileged),
            seed=first_seed + seed_index,
            stack_hash=code_hashes.get(condition["stack"]),
            env_hash=code_hashes.get(condition["env_id"]),
            **variant,
            **condition,
        )
        for seed_index in range(seed_count)  # the outermost loop, so that a table fills in evenly
        for variant in variants
        for condition in conditions
    ]
    entries = {env.entry.id: env.entry for env in envs}
    label = str(name or algorithm_code.name)

    def describe_run(settings: RunSettings) -> dict[str, Any]:
        entry, user_env = entries[settings.env_id], user_envs.get(settings.env_id)
        return {
            "name": label,
            "metric": entry.metric,
            "higher_is_better": entry.higher_is_better,
            "env_module": user_env and user_env.module,
        }

    store = ResultStore(out, describe_run)
    requests = {s.digest: RunRequest(s, store.get_output_directory(s)) for s in planned}
    job = JobSpec(
        worker_module="pact_envs.harness.execution.training_worker",
        algorithms=algorithms,
        stacks=stacks,
        tasks=tasks,
        data={} if data is None else {data.hash: data.load_contents() if scheduler else data},
        timeout=timeout,
    )
    with closing(_make_executor(job, list(entries), jobs, scheduler, tensorboard)) as executor:
        new_name = label if name else None
        runs = dispatch_runs(list(requests.values()), executor, store, label, name=new_name)
    if tensorboard:
        for request in requests.values():
            export_events(request.policy_directory)
    return runs


def _make_executor(
    job: JobSpec, env_ids: list[str], job_count: int, scheduler: str | None, tensorboard: bool
) -> RunExecutor:
    if scheduler is None:
        return LocalExecutor(job, env_ids, job_count, tensorboard)
    from pact_envs.harness.execution.dask import DaskExecutor

    return DaskExecutor(job, scheduler)
