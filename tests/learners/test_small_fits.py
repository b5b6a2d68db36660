import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastens import RandomForestRegressor
from fastens.learners.small_fits import threads_for

SMALL, LARGE = np.empty((200, 5)), np.empty((20_000, 5))


def test_only_the_default_on_tiny_data_becomes_one_thread():
    learners = [Ridge(), make_pipeline(StandardScaler(), Ridge())]
    assert threads_for(learners, SMALL, None) == 1
    assert threads_for(learners, LARGE, None, rows_a_fit=30) == 1
    assert threads_for(learners, LARGE, None) is None
    assert threads_for(learners, SMALL, 4) == 4


@pytest.mark.parametrize(
    "learner",
    [RandomForestRegressor(), make_pipeline(RandomForestRegressor()), GridSearchCV(Ridge(), {})],
)
def test_learners_that_may_gain_from_threads_keep_them(learner):
    assert threads_for([Ridge(), learner], SMALL, None) is None
