import numpy as np
import pytest

from mer.data.agreement import cronbach_alpha


def alpha_of(table):
    items, raters = np.nonzero(~np.isnan(table))
    return cronbach_alpha(items, raters, table[items, raters])


@pytest.mark.parametrize("seed", range(5))
def test_equals_the_textbook_formula_on_a_full_table(seed):
    rng = np.random.default_rng(seed)
    k = rng.integers(2, 8)
    table = rng.normal(size=(30, 1)) + rng.normal(size=k) + rng.normal(size=(30, k))
    textbook = k / (k - 1) * (1 - table.var(axis=0).sum() / table.sum(axis=1).var())
    assert alpha_of(table) == pytest.approx(textbook)


def test_with_gaps_it_is_the_reliability_of_the_ratings_that_a_clip_has():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(3000, 1)) + 3 * rng.normal(size=20) + rng.normal(size=(3000, 20))
    table[rng.random(table.shape).argsort(axis=1) >= 4] = np.nan
    assert alpha_of(table) == pytest.approx(4 / 5, abs=0.02)


@pytest.mark.parametrize(
    "table", [[[1], [2], [3]], [[1, 2, 3]], [[5, 5], [5, 5]], [[1, 2], [2, 1]], [[1, np.nan], [np.nan, 2]]]
)
def test_is_undefined_without_overlap_or_spread(table):
    assert alpha_of(np.array(table, float)) is None
