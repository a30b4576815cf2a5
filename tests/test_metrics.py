import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as reference

from mer.experiments import bootstrap
from mer.experiments.scoring import score_part
from mer.metrics import class_scores, rating_scores
from mer.spec import Spec


def table(seed, unit=1.0):
    random = np.random.default_rng(seed)
    songs = np.repeat(np.arange(40), 10)
    true = random.normal(5, 1, 40)[songs] + random.normal(0, 0.3, 400)
    predicted = true + random.normal(0.2, 0.5, 400)
    return pd.DataFrame({"id": songs, "group": songs, "v": true * unit, "v_pred": predicted * unit})


@pytest.mark.parametrize("unit", [1e-5, 1, 1e4])
def test_rating_scores_match_scipy_and_scikit_learn(unit):
    rows = table(0, unit)
    true, predicted = rows["v"].to_numpy(), rows["v_pred"].to_numpy()
    covariance = np.cov(true, predicted)
    expected = {
        "pearson": stats.pearsonr(true, predicted)[0],
        "mae": reference.mean_absolute_error(true, predicted),
        "rmse": reference.root_mean_squared_error(true, predicted),
        "r2": reference.r2_score(true, predicted),
        "concordance": 2 * covariance[0, 1] / (np.trace(covariance) + (true.mean() - predicted.mean()) ** 2),
    }
    assert rating_scores(predicted, true) == pytest.approx(expected, rel=1e-5)
    sums = bootstrap.rating_sums(rows, "v", "group").sum(0, keepdims=True)
    assert {name: value[0] for name, value in bootstrap.scores_of_sums(sums).items()} == pytest.approx(
        expected
    )


@pytest.mark.filterwarnings("ignore:y_pred contains")
@pytest.mark.parametrize("seed", range(5))
def test_class_scores_match_scikit_learn(seed):
    random = np.random.default_rng(seed)
    true, predicted = random.integers(4, size=12), random.integers(1, 5, size=12)
    expected = {
        "accuracy": reference.accuracy_score(true, predicted),
        "uar": reference.balanced_accuracy_score(true, predicted),
        "precision": reference.precision_score(true, predicted, average="macro", zero_division=0),
        "f1": reference.f1_score(true, predicted, average="macro", zero_division=0),
    }
    assert class_scores(predicted, true, 6) == pytest.approx(expected)


@pytest.mark.parametrize("true", [np.full(5, 0.3), np.array([0.3])])
def test_constant_target_or_one_item_is_undefined(true):
    scores = rating_scores(true + np.arange(len(true)) + 1, true)
    assert [scores[name] for name in ("pearson", "r2", "concordance")] == [None] * 3
    assert scores["mae"] > 0


def test_per_song_means_differ_from_pooled_scores():
    rows = table(1)
    scores = score_part(Spec("curve", 1, ("v",)), "test", rows)
    each = [stats.pearsonr(song["v"], song["v_pred"])[0] for _, song in rows.groupby("id")]
    assert scores["test/v/per_song/pearson"] == pytest.approx(np.mean(each))
    assert scores["test/v/pearson"] > scores["test/v/per_song/pearson"] + 0.2


def test_intervals_resample_groups_as_scipy_does():
    rows = table(2)
    errors = (rows["v"] - rows["v_pred"]).abs().groupby(rows["group"]).mean()
    expected = stats.bootstrap((errors,), np.mean, method="percentile", random_state=0).confidence_interval
    found = bootstrap.interval(bootstrap.resampled_scores(Spec("clip", 1, ("v",)), rows)["v/mae"])
    assert found == pytest.approx(tuple(expected), abs=0.005)
