import random

import pytest

from pairsmith.evals.benchmarks import BENCHMARKS
from pairsmith.evals.benchmarks.cfbench import priority_satisfied
from pairsmith.evals.benchmarks.concordance import concordance
from pairsmith.evals.metrics import difference, estimate


def bounds(result):
    return pytest.approx((result.value, result.low, result.high, result.count), abs=1e-4)


def test_a_share_has_wilsons_interval_and_leaves_out_what_was_not_measured():
    assert bounds(estimate("isr", [[True]] * 8 + [[False]] * 2 + [[None]])) == (0.8, 0.4902, 0.9433, 10)


def test_a_score_has_the_normal_interval_within_its_range():
    # The standard deviation is 0.2, so the half width is 1.96 * 0.2 / sqrt(3) = 0.2263.
    assert bounds(estimate("csr", [[0.6], [0.8], [1.0]])) == (0.8, 0.5737, 1.0, 3)


def test_scores_that_are_all_alike_still_get_an_interval():
    assert bounds(estimate("csr", [[1.0]] * 4)) == (1, 0.5101, 1, 4)
    assert bounds(difference("csr", [[(0.5, 0.5)]] * 8)) == (0, -0.1960, 0.1960, 8)


def test_constraints_that_stand_or_fall_together_count_as_one_trial():
    assert bounds(estimate("constraint_pass", [[True] * 5] * 8 + [[False] * 5] * 2)) == (0.8, 0.4902, 0.9433, 50)


def test_a_difference_of_shares_has_agresti_and_mins_interval():
    # With 6.5 up and 1.5 down of 22: 5/22 +- 1.96 * sqrt(8 - 25/22) / 22.
    pairs = [[(0, 1)]] * 6 + [[(1, 0)]] + [[(1, 1)]] * 13
    assert bounds(difference("isr", pairs)) == (0.25, -0.0061, 0.4607, 20)


def test_a_few_rows_without_a_flip_do_not_prove_equality():
    assert bounds(difference("isr", [[(1, 1)]] * 8)) == (0, -0.1960, 0.1960, 8)


def test_a_difference_of_scores_is_paired():
    assert bounds(difference("csr", [[(0.1, 0.2)], [(0.7, 0.9)], [(0.3, 0.6)]])) == (0.2, 0.0868, 0.3132, 3)


@pytest.mark.parametrize(
    ("primaries", "secondaries", "expected"),
    [
        ("11", "", True),
        ("10", "", False),
        ("10", "111", False),
        ("1", "110", True),
        ("1", "11100", False),
        ("1", "10", False),
        ("", "11110", False),
        ("", "111110", True),
    ],
)
def test_psr(primaries, secondaries, expected):
    met = [mark == "1" for mark in primaries + secondaries]
    assert priority_satisfied(met, [place < len(primaries) for place in range(len(met))]) is expected


def test_concordance_leaves_out_ties_and_missing_ratings():
    # Of the first four rows' six pairs, (2, 3) is discordant and (3, 4) tied for the first judge; (2, 4) is concordant.
    result = concordance([([0.1, 0.5, 0.9, 0.9, None], [0.2, 0.6, 0.4, 0.8, 0.3])])
    assert (result.value, result.count) == (pytest.approx(4 / 5), 5)
    assert concordance([([0.5, 0.5], [0.1, 0.9])]).value is None
    assert bounds(concordance([([0.1, 0.5], [0.1, 0.9])])) == (1, 0.2065, 1, 1)


def test_the_interval_of_concordance_covers_the_truth():
    rng, covered = random.Random(0), 0
    for _ in range(200):
        result = concordance([([rng.random() for _ in range(40)], [rng.random() for _ in range(40)])])
        covered += result.low <= 0.5 <= result.high
    assert 180 <= covered <= 198


def test_the_help_names_every_benchmark():
    from pairsmith.cli.evaluate import _EPILOG

    assert set(BENCHMARKS) <= {line.split(" ")[0] for line in _EPILOG.splitlines()}
