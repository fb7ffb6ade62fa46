"""Pairs each late measurement with the `info` of its own step, for any predictor."""

from collections.abc import Iterable

import numpy as np

from pact_wrappers.array_types import Bools, Floats, Info, Ints, State
from pact_wrappers.predictors import Predictor
from pact_wrappers.states import select_rows, write_rows

CONSTANT_KEYS = ("W", "free_flow", "overlap")  # large, and the same at every step


class MeasurementQueue:
    """Runs a predictor `delay` steps behind the env, on the `info` that it would get without delay.

    The prediction for the next action comes from a copy of that predictor's state, which is given
    the current `info` and no measurement. That `info` also has `"pending_steps"`, of shape
    (batch,): the number of steps whose measurements have not arrived, and `"pending_reset"`, like
    `"first"`: whether a reset is among them or follows them.

    The queue's state holds two ring buffers of shape (batch, delay + 1, ...) for each key:
    `step_<key>` for a step, and `reset_<key>` for the reset before it, if there was one.
    """

    def __init__(self, predictor: Predictor, delay: int, keys: Iterable[str]) -> None:
        self.predictor, self.delay = predictor, delay
        self._keys = [key for key in keys if key not in ("shortfall", *CONSTANT_KEYS)]

    def start(self, info: Info) -> State:
        """Return an empty queue, given the `info` of a reset."""
        batch, *port_shape = info["shortfall"].shape
        leading_shape = batch, self.delay + 1
        queue: State = {
            f"{event}_{key}": np.zeros(leading_shape + info[key].shape[1:])
            for event in ("step", "reset")
            for key in self._keys
        }
        queue["measured_mask"] = np.zeros((*leading_shape, *port_shape), bool)
        queue["count"] = np.zeros(batch, np.int64)  # of steps
        return queue

    def predict(self, queue: State, state: State, info: Info, measured_mask: Bools) -> Floats:
        """Enqueue `info`, deliver the measurement that is due, and return the next shortfall.

        Args:
            queue: The queue's state.
            state: The predictor's state.
            info: The current `info`, whose `shortfall` is `delay` steps late.
            measured_mask: The ports that the current step will have measured, (batch, n, d).
        """
        count, length = queue["count"], self.delay + 1
        is_active = info["first"] == 0
        is_step = is_active.any(axis=1)
        step_rows, reset_rows = np.flatnonzero(is_step), np.flatnonzero(~is_step)
        for event, rows in (("step", step_rows), ("reset", reset_rows)):
            if len(rows):
                positions = count[rows] % length
                for key in self._keys:
                    queue[f"{event}_{key}"][rows, positions] = info[key][rows]
        queue["measured_mask"][step_rows, count[step_rows] % length] = measured_mask[step_rows]
        count[step_rows] += 1

        # The oldest entry is at the position that the next step overwrites.
        rows = step_rows[count[step_rows] > self.delay]
        oldest = count[rows] % length
        had_reset = queue["reset_first"][rows, oldest, 0] > 0
        self._replay(queue, state, info, "reset", rows[had_reset], oldest[had_reset])
        due_mask = queue["measured_mask"][rows, oldest] & is_active[rows, :, None]
        self._replay(queue, state, info, "step", rows, oldest, due_mask)
        queue["reset_first"][rows, oldest] = 0.0

        lookahead_state = {key: values.copy() for key, values in state.items()}
        # A reset does not report the last actions, which a predictor may carry over.
        rows = reset_rows[count[reset_rows] > 0]
        self._replay(queue, lookahead_state, info, "step", rows, (count[rows] - 1) % length)
        info = info | {
            "pending_steps": np.minimum(count, self.delay).astype(np.float64),
            "pending_reset": queue["reset_first"].max(axis=1),
        }
        return self.predictor.predict(lookahead_state, info, np.zeros_like(measured_mask))

    def _replay(
        self,
        queue: State,
        state: State,
        info: Info,
        event: str,
        rows: Ints,
        positions: Ints,
        measured_mask: Bools | None = None,
    ) -> None:
        """Call the predictor on `rows`, with the queued `info` of `event` at `positions`."""
        if not len(rows):
            return
        past_info = {
            key: queue[f"{event}_{key}"][rows, positions] if key in self._keys else values[rows]
            for key, values in info.items()
        }
        if measured_mask is None:
            past_info["shortfall"][:] = 0.0
            measured_mask = np.zeros(past_info["shortfall"].shape, bool)
        if len(rows) == len(info["first"]):
            self.predictor.predict(state, past_info, measured_mask)
        else:
            row_state = select_rows(state, rows)
            self.predictor.predict(row_state, past_info, measured_mask)
            write_rows(state, rows, row_state)
