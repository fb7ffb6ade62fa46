"""One run's settings and outcome. docs/result-files.md describes each field."""

import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from pact_envs.utils.files import hash_json

MAX_CAUSE_LENGTH = 500
OUTPUTS_DIRECTORY_NAME = "outputs"


def shorten_env_id(env_id: str) -> str:
    """Return `env_id` without `pact/` and `-v0`."""
    return env_id.removeprefix("pact/").removesuffix("-v0")


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """The settings that identify a run. The field order is part of the file name's digest."""

    algorithm: str
    source_hash: str
    params: dict[str, Any]
    env_id: str
    env_kwargs: dict[str, Any]  # without `data_path`, which `data_hash` identifies
    data_hash: str | None
    sigma: float
    stack: str
    trust: float | None
    observe: list[str]
    headroom: bool
    privileged: bool
    seed: int
    steps_budget: int
    eval_episodes: int
    # Added in format 2. A None is not hashed, so that a format 1 file keeps its name.
    stack_hash: str | None = None
    env_hash: str | None = None
    trained_under: dict[str, Any] | None = None

    @property
    def benchmark(self) -> str:
        """The env's id without `pact/` and `-v0`."""
        return shorten_env_id(self.env_id)

    @property
    def digest(self) -> str:
        """16 hexadecimal digits that identify the settings."""
        values = []
        for setting in _SETTING_FIELDS:
            value = getattr(self, setting.name)
            if setting.default is not None:
                values.append(value)
            elif value is not None:
                values.append({setting.name: value})
        return hash_json(values)

    def file_name(self) -> str:
        """Return the name of the run's result file."""
        return f"{self._format_prefix()}_sigma{self.sigma:g}_seed{self.seed}_{self.digest}.json"

    def get_output_directory(self, results_directory: Path) -> Path:
        """Return the run's output directory, whose name omits σ."""
        name = f"{self._format_prefix()}_seed{self.seed}_{self.digest}"
        return results_directory / OUTPUTS_DIRECTORY_NAME / name

    def get_video_path(self, video_directory: Path) -> Path:
        """Return the path of the run's video, which is named like its result file."""
        return video_directory / f"{self.file_name().removesuffix('.json')}.mp4"

    def __str__(self) -> str:
        return f"{self.benchmark}, σ = {self.sigma:g}, {self.stack}, seed {self.seed}"

    def _format_prefix(self) -> str:
        parts = self.benchmark, self.algorithm, self.stack
        return "_".join(re.sub(r"[^A-Za-z0-9]+", "-", part)[-48:].strip("-") for part in parts)


_SETTING_FIELDS = fields(RunSettings)


@dataclass(frozen=True, kw_only=True)
class Run(RunSettings):
    """A run's settings and outcome."""

    name: str
    data: str
    metric: str
    higher_is_better: bool
    status: str
    error: str | None
    steps_used: int | None
    score: float | None
    episodes: list[dict[str, Any]]
    curve: list[list[float]]
    seconds: float
    cpu_seconds: float | None
    versions: dict[str, str]
    # Added in format 2.
    validation_score: float | None = None
    env_module: str | None = None
    policy_hash: str | None = None
    policy_error: str | None = None
    inputs: dict[str, str | None] | None = None
    # Not stored: the directory that the run was read from or written to.
    results_directory: Path | None = field(default=None, compare=False, repr=False)

    @property
    def ok(self) -> bool:
        """Whether the run finished and has a score."""
        return self.status == "ok"

    @property
    def output_directory(self) -> Path | None:
        """The run's `task.output_directory`. None for a run that belongs to no result file."""
        return self.results_directory and self.get_output_directory(self.results_directory)

    @property
    def cause(self) -> str:
        """A failed run's error without its traceback, as one line."""
        lines = (self.error or "").rpartition('\n  File "')[2].splitlines()
        message = " ".join(line for line in lines[len(lines) > 1 :] if not line.startswith("    "))
        return message if len(message) <= MAX_CAUSE_LENGTH else message[:MAX_CAUSE_LENGTH] + "…"
