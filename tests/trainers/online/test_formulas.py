"""Cases worked by hand."""

import math

import pytest
import torch

from pairsmith.trainers.online import formulas

NAN = math.nan


def close(actual, expected):
    torch.testing.assert_close(actual, torch.tensor(expected), atol=2e-3, rtol=0, equal_nan=True)


def test_each_group_is_standardised_by_itself():
    close(formulas.standardise(torch.tensor([[1.0, 2, 3], [50, 10, 30]])), [[-1.0, 0, 1], [1, -1, 0]])


def test_flat_groups_and_missing_rewards_give_finite_advantages():
    rewards = torch.tensor([[0.7, 0.7, 0.7], [NAN, NAN, NAN], [NAN, 0.4, NAN], [1, NAN, 0]])
    # As a 0, the last group's missing reward would give 1.155, -0.577, -0.577.
    close(formulas.standardise(rewards), [[0.0, 0, 0], [0, 0, 0], [0, 0, 0], [0.7071, 0, -0.7071]])


def test_hipo_standardises_the_two_rewards_before_it_weighs_them():
    compliance, utility = torch.tensor([[0.4, 0.5, 0.6]]), torch.tensor([[1.0, 0.0, 0.5]])
    # 2 * (-1, 0, 1) + (1, -1, 0). Summed first, the rewards are (1.8, 1.0, 1.7), and the least compliant would win.
    close(formulas.hipo_advantages(compliance, utility, 2.0), [[-1.0, -1, 2]])


def test_hardness_scales_the_standardised_reward():
    rewards = torch.tensor([[1.0, 2, 3], [1, 2, 3]])
    # Applied to the rewards it would cancel, and both rows would be (-1, 0, 1).
    close(formulas.hair_advantages(rewards, torch.tensor([0.5, 2.0])), [[-0.5, 0, 0.5], [-2, 0, 2]])


@pytest.mark.parametrize(
    ("multiplier", "average", "expected"), [(2, 0.5, 2.014), (2, 0.9, 1.986), (0.01, 1, 0), (19.99, 0, 20)]
)
def test_dual_update(multiplier, average, expected):
    assert formulas.dual_update(multiplier, average, threshold=0.7, rate=0.07, cap=20) == pytest.approx(expected)


def test_the_moving_average_starts_at_its_first_value():
    assert formulas.moving_average(None, 0.4, 0.9) == 0.4
    assert formulas.moving_average(0.4, 0.9, 0.9) == pytest.approx(0.45)
    assert formulas.moving_average(0.0, 1.0, 0.9) == pytest.approx(0.1)


def test_distance_takes_the_best_match_of_each_part_of_the_demonstration():
    demonstration, sample = torch.tensor([[2.0, 0], [0, 1]]), torch.tensor([[3.0, 4], [1, 0], [-1, 0]])
    close(formulas.distance(demonstration, sample), 1 - (1 + 0.8) / 2)
    close(formulas.distance(demonstration, sample[:0]), 1.0)


def test_data_hardness():
    # The sigmoids of 0, 0.5 and 1 are 0.5, 0.6225 and 0.7311.
    close(formulas.data_hardness(torch.tensor([0.0, 0.5, 1.0]), 0.5), [0.8033, 1.0, 1.1745])


def test_model_hardness_divides_by_the_gaps_that_it_keeps():
    gaps = torch.tensor([0.0, 1, 1, 2, 11, NAN])
    # The mean is 3 and the four nearest average 1: 0.7311 / 0.9526. The printed divisor, M - T, would give 1.031.
    close(formulas.model_hardness(gaps, keep=0.8), 0.7675)
    close(formulas.model_hardness(gaps, keep=0.8, mean_gap=0.0), 1.4621)
    close(formulas.model_hardness(torch.tensor([-500.0, -500.0]), keep=0.8), 1.0)


def test_both_reward_objectives():
    gaps = torch.tensor([0.0, 2.0])
    close(formulas.reward_loss(gaps, "linear", 0.1), -10.0)
    close(formulas.reward_loss(gaps, "logistic", 0.1), (0.6931 + 0.1269) / 2)


def test_the_implied_policy_weighs_samples_by_the_exponential_of_their_reward():
    close(formulas.policy_weights(torch.tensor([0.0, 0.5 * math.log(3)]), beta=0.5), [0.25, 0.75])


def test_a_hollow_rollout_goes_below_every_answer():
    rewards, hollow = torch.tensor([[9.0, -2, 1, NAN]]), torch.tensor([[True, False, False, True]])
    close(formulas.demote(rewards, hollow), [[-5.0, -2, 1, NAN]])


def test_hollow_rollouts_are_pushed_down_beside_a_single_answer_and_alone_teach_nothing():
    rewards = torch.tensor([[-3.0, 1, 2, 5], [4, 1, 2, 5]])
    hollow = torch.tensor([[False, True, True, True], [True] * 4])
    close(formulas.standardise(formulas.demote(rewards, hollow)), [[1.5, -0.5, -0.5, -0.5], [0.0] * 4])
