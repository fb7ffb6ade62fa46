"""The loss that each estimator leaves on URB, beside the paper's authors' variants of PACT.

python examples/urb_estimators.py [--period DAYS]
"""

import argparse
from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np

import pact_envs
from pact_wrappers import PACT, RLS, STACKS


class InterceptRLS(RLS):
    """RLS with an intercept, which it otherwise has only with continuous actions."""

    def start(self, info, harm):
        return super().start(info, "offset")


class WholeDelayRLS(InterceptRLS):
    """Regresses travel time / free-flow time − 1 in place of the shortfall."""

    reads = ("channels", "reach", "rewards", "free_flow")

    def predict(self, state, info, used):
        delay = -info["rewards"][..., None] / info["free_flow"] - 1
        return super().predict(state, info | {"shortfall": delay}, used)


METHODS = {
    "ESO": STACKS["eso"],
    "PACT": STACKS["pact"],
    "PACT (Kalman)": partial(STACKS["kalman"], trust=1),
    "PACT (adaptive)": STACKS["adaptive"],
    "oracle": STACKS["oracle"],
    "PACT with an intercept": partial(PACT, estimator=InterceptRLS()),
    "PACT with forgetting 0.999": partial(PACT, estimator=RLS(0.999)),
    "PACT with an intercept and the whole delay": partial(PACT, estimator=WholeDelayRLS()),
    "PACT with all three": partial(PACT, estimator=WholeDelayRLS(0.999)),
}


def compute_mean_return(wrapper, **keywords):
    env = gym.make("pact/URB-v0", expose_W=False, privileged=True, **keywords)
    with closing(wrapper(env)) as env:
        episodes = pact_envs.evaluate(env, pact_envs.host(env))
    return np.mean([episode.return_ for episode in episodes])


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--period", type=int, default=100)
    period = parser.parse_args(argv).period
    unharmed = compute_mean_return(STACKS["none"], period=period, sigma=0)
    harm_loss = unharmed - compute_mean_return(STACKS["none"], period=period)
    print("| method | loss left, % |\n| --- | ---: |")
    for label, wrapper in METHODS.items():
        loss = unharmed - compute_mean_return(wrapper, period=period)
        print(f"| {label} | {100 * loss / harm_loss:.1f} |", flush=True)


if __name__ == "__main__":
    main()
