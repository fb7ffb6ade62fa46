import numpy as np
import pytest
import torch
from torch.distributions import Categorical, Independent, Normal, kl_divergence
from torch.testing import assert_close

from pact_envs.algorithms.common.controller import ControllerPolicy
from pact_envs.algorithms.on_policy.core import compute_gae
from pact_envs.algorithms.on_policy.distributions import CategoricalActions, GaussianActions
from pact_envs.algorithms.on_policy.flow import ConditionalFlow
from pact_envs.algorithms.on_policy.models import FeedForwardNetwork
from toy_tasks import StepCounter, ToySimulator, make_toy_task, make_untrained_learner


class RandomEpisodes(ToySimulator):
    agent_count, observation_size, episode_length = 3, 2, 7

    def start_episodes(self, env_indices):
        self.observations[env_indices] = self.rng.normal(size=(len(env_indices), 3, 2))

    def apply_actions(self, actions):
        self.rewards[:] = actions[..., 0]
        self.terminated[:] = self.rng.random(self.batch) < 0.2
        self.start_episodes(np.arange(self.batch))


class RandomDays(RandomEpisodes):
    episode_length = 1


def test_compute_gae_literal_values():
    # One env is terminated after its second step, and the other is truncated.
    rewards, values = torch.ones(3, 2, 1), torch.full((3, 2, 1), 2.0)
    ended = torch.tensor([[False, False], [True, True], [False, False]])
    terminated = ended & torch.tensor([True, False])
    advantages = compute_gae(rewards, values, values + 4, terminated, ended, 0.5, 0.5)
    assert advantages[..., 0].T.tolist() == [[1.75, -1.0, 2.0], [2.5, 2.0, 2.0]]


def test_rollout_bootstraps_truncation_but_not_termination():
    params = {"num_envs": 2, "rollout": 3, "gamma": 0.75, "gae_lambda": 0}
    learner, collector = make_untrained_learner(
        make_toy_task(StepCounter, 6, algorithm="ippo", **params)
    )
    learner.controller.normalizer.update = lambda obs: None
    learner.critic = FeedForwardNetwork(torch.nn.Identity())  # V(o) = o
    returns = learner.collect_rollout(collector)["returns"].view(3, 2)
    # A reward of 1 is scaled to 0.5. The final observation is 3, and the reset's is 1.
    assert returns.T.tolist() == [[2.0, 0.5, 2.0], [2.0, 2.75, 2.0]]


@pytest.mark.parametrize("simulator_class", [RandomEpisodes, RandomDays])
@pytest.mark.parametrize("algorithm", ["recurrent_ippo", "recurrent_mappo", "tarmac", "liam"])
def test_ratio_is_one_before_update(algorithm, simulator_class):
    params = {"algorithm": algorithm, "num_envs": 5, "rollout": 12, "sequence_length": 5}
    learner, collector = make_untrained_learner(make_toy_task(simulator_class, 600, **params))
    with torch.no_grad():
        for parameter in learner.actor.network.parameters():
            parameter.normal_(std=0.2)
    for _ in range(2):
        batch = learner.collect_rollout(collector)
        assert batch["actions"].shape[:2] == (4, 15)
        assert all(len(batch[key]) == 1 for key in batch if key.endswith("_state"))
        for minibatch in learner.iterate_minibatches(batch, epochs=1):
            log_probs = learner.compute_distribution(minibatch).compute_log_prob(
                minibatch["actions"]
            )
            ratios = (log_probs - minibatch["log_probs"]).exp()
            assert_close(ratios, torch.ones_like(ratios), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("simulator_class", "carries"), [(RandomEpisodes, False), (RandomDays, True)]
)
def test_state_carries_across_single_step_episodes_only(simulator_class, carries):
    task = make_toy_task(simulator_class, 100, algorithm="recurrent_ippo", num_envs=1)
    learner, collector = make_untrained_learner(task)
    for _ in range(10):
        collector.step()
    while not collector.step().ended:
        pass
    assert collector.memory["actor_state"].any() == carries

    policy, obs = ControllerPolicy(learner.controller), np.ones((3, 2), np.float32)
    first_actions = policy(obs, {})
    policy.reset()
    assert np.array_equal(policy(obs, {}), first_actions) != carries
    policy.wrap(None)
    assert np.array_equal(policy(obs, {}), first_actions)


@pytest.mark.parametrize(("algorithm", "is_central"), [("ippo", False), ("mappo", True)])
def test_critic_reads_peers_only_if_central(algorithm, is_central):
    learner, _ = make_untrained_learner(make_toy_task(RandomEpisodes, 100, algorithm=algorithm))
    inputs = torch.randn(1, 4, 3, 2, requires_grad=True)
    learner.compute_values(inputs)[0][..., 0].sum().backward()
    assert inputs.grad[..., 1:, :].any() == is_central


def test_ppo_objective_is_clipped():
    learner, _ = make_untrained_learner(make_toy_task(RandomEpisodes, 100, algorithm="ippo"))
    ratios, advantages = torch.tensor([2.0, 2.0, 0.5, 0.5]), torch.tensor([1.0, -1.0, 1.0, -1.0])
    assert_close(learner.compute_objectives(ratios, advantages), torch.tensor([1.2, -2, 0.5, -0.8]))


@pytest.mark.parametrize("is_discrete", [False, True])
def test_distribution_matches_torch(is_discrete):
    outputs, log_stds = torch.randn(2, 5, 3, 4), torch.randn(2, 3, 4)
    if is_discrete:
        first, second = (CategoricalActions(logits.log_softmax(-1)) for logits in outputs)
        expected, expected_second = (Categorical(logits=logits) for logits in outputs)
    else:
        first, second = map(GaussianActions, outputs, log_stds)
        expected, expected_second = (
            Independent(Normal(mean, log_std.exp()), 1) for mean, log_std in (first, second)
        )
    actions = first.sample()
    assert_close(first.compute_log_prob(actions), expected.log_prob(actions))
    assert_close(first.compute_entropy(), expected.entropy())
    assert_close(first.compute_kl(second), kl_divergence(expected, expected_second))
    log_probs = torch.stack([first.compute_log_prob(first.sample()) for _ in range(300)])
    assert -log_probs.mean().item() == pytest.approx(expected.entropy().mean().item(), abs=0.08)


@pytest.mark.parametrize("size", [1, 2])
@torch.no_grad()
def test_flow_density_integrates_to_one(size):
    flow, axis = ConditionalFlow(size, layer_count=4, hidden=8), torch.arange(-12, 12, 0.1)
    for parameter in flow.parameters():
        parameter.normal_(std=0.2)
    points = torch.cartesian_prod(*[axis] * size).view(-1, size)
    densities = flow(points, torch.full((len(points), 1), 0.5)).exp()
    assert densities.sum() * 0.1**size == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    "algorithm",
    ["mappo", "recurrent_ippo", "ernie", "deep_fp", "ipga", "inpg", "commnet", "tarmac"],
)
def test_state_dependent_std(algorithm):
    params = {"algorithm": algorithm, "num_envs": 4, "rollout": 16, "state_dependent_std": True}
    learner, collector = make_untrained_learner(make_toy_task(RandomEpisodes, 640, **params))
    learner.run_iteration(collector)
    batch = learner.collect_rollout(collector)
    distribution = learner.compute_distribution(batch)
    assert distribution.log_std.shape == distribution.mean.shape == batch["actions"].shape
    assert (distribution.log_std.flatten(0, 1).std(0) > 0).all()
    assert_close(distribution.compute_log_prob(batch["actions"]), batch["log_probs"])
