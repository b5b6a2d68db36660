"""A few models that between them hold every kind of saved state.

`python -m tests.io.fixtures` writes the fixture of a new format. Never rewrite a released one.
"""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastens
from fastens.combining.ridge import AutoRidgeRegressor
from fastens.io.model_file import VERSION
from tests.samples import fixed_spans

DATA = Path(__file__).with_name("data")
_STEPS = np.arange(90)
X = pd.DataFrame({"a": _STEPS * 37 % 41 / 8, "b": _STEPS * 11 % 29 / 4, "kind": _STEPS % 3.0})
Y = (X.a * X.b / 8 + 4 * (X.kind == 1)).to_numpy()
LABELS = np.array(["down", "flat", "up"], object)[np.digitize(Y, [1, 4])]
ROWS = X[:6] + np.array([0.01, 0.02, 0])


@cache
def models():
    trees = {"min_samples_leaf": 8, "categorical_features": ["kind"], "random_state": 0}
    line = make_pipeline(SimpleImputer(), StandardScaler(), Ridge())
    regressors = {
        "forest": fastens.RandomForestRegressor(2, **trees),
        "curves": fastens.GAMBoostRegressor(3, n_knots=3),
        "average": fastens.WeightedAverageRegressor(
            [
                ("glm", fastens.GLMBoostRegressor(3)),
                ("bag", fastens.BaggingRegressor(line, 2, random_state=0)),
                ("ridge", AutoRidgeRegressor()),
            ],
            cv=fastens.PurgedKFold(2),
        ),
        "search": fastens.PurgedSearchCV(
            fastens.TreeBoostRegressor(2), {"max_depth": [1, 2]}, cv=2
        ),
        "median": fastens.AdaBoostRegressor(n_estimators=2, random_state=0),
    }
    classifiers = {
        "booster": fastens.GradientBoostingClassifier(2, **trees),
        "long_booster": fastens.GradientBoostingClassifier(6, max_leaf_nodes=3, **trees),
        "stack": fastens.StackingClassifier(
            [
                ("bag", fastens.BaggingClassifier(None, 2, max_features=2, random_state=0)),
                ("ada", fastens.AdaBoostClassifier(n_estimators=2, random_state=0)),
                ("mixture", fastens.GaussianMixtureClassifier(random_state=0)),
            ],
            cv=2,
        ),
    }
    spans = fixed_spans(len(X), 1)
    fitted = {name: model.fit(X, Y, spans=spans) for name, model in regressors.items()}
    return fitted | {name: model.fit(X, LABELS) for name, model in classifiers.items()}


def answers(model):
    found = {"predictions": getattr(model, "predict_proba", model.predict)(ROWS)}
    if isinstance(model, fastens.RandomForestRegressor):
        found["quantiles"] = model.predict_quantiles(ROWS, [0.2, 0.8])
    if not isinstance(model, fastens.StackingClassifier | fastens.AdaBoostRegressor):
        found["shap"] = fastens.shap_values(model, ROWS).values
    return found


if __name__ == "__main__":
    import json

    folder = DATA / f"version_{VERSION}"
    folder.mkdir(exist_ok=True)
    for name, model in models().items():
        model.save(folder / f"{name}.npz")
    recorded = {name: answers(model) for name, model in models().items()}
    (folder / "answers.json").write_text(json.dumps(recorded, default=np.ndarray.tolist) + "\n")
