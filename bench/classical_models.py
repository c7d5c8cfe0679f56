"""Models of scikit-learn, XGBoost and LightGBM, trained on a made-up table and exported as by default."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import datasets, ensemble, impute, linear_model, preprocessing, svm, tree
from sklearn.pipeline import make_pipeline

from bench.harness import Array

FEATURES = 30
TRAINING_ROWS = 4000


@functools.cache
def table() -> tuple[Array, Array]:
    """Rows, and their classes, of which there are four."""
    x, y = datasets.make_classification(104_000, FEATURES, n_informative=12, n_classes=4, random_state=0)
    return x.astype(np.float32), y


def _scikit_learn(estimator: Any, x: Array, y: Array) -> Any:  # noqa: ANN401
    from skl2onnx import to_onnx

    return to_onnx(estimator.fit(x, y), x[:1])


def _boosted(library: str, kind: str, x: Array, y: Array) -> Any:  # noqa: ANN401
    import lightgbm
    import onnxmltools
    import xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType

    quiet = {"verbose": -1} if library == "lightgbm" else {}
    estimator = getattr(lightgbm if library == "lightgbm" else xgboost, kind)(n_jobs=1, **quiet).fit(x, y)
    types = [("X", FloatTensorType([None, FEATURES]))]
    return getattr(onnxmltools, f"convert_{library}")(estimator, initial_types=types)


def _as_words(x: Array) -> Array:
    return np.array([f"kind {int(value)}" for value in np.clip(x[:, :8], -4, 4).flat], object).reshape(-1, 8)


# From the rows and their classes to the exported model.
MODELS: dict[str, Callable[[Array, Array], Any]] = {
    "scaler": lambda x, y: _scikit_learn(
        make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler(), preprocessing.Normalizer()),
        x,
        y,
    ),
    "ridge": lambda x, y: _scikit_learn(linear_model.Ridge(), x, y),
    "logistic": lambda x, y: _scikit_learn(
        make_pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression()), x, y
    ),
    "one-hot": lambda x, y: _scikit_learn(
        make_pipeline(preprocessing.OneHotEncoder(), linear_model.LogisticRegression()), x, y.astype(str)
    ),
    "svc": lambda x, y: _scikit_learn(svm.SVC(probability=True, random_state=0), x[:1000], y[:1000]),
    "svr": lambda x, y: _scikit_learn(svm.SVR(), x[:1000], y[:1000]),
    "tree": lambda x, y: _scikit_learn(tree.DecisionTreeRegressor(random_state=0), x, y),
    "forest": lambda x, y: _scikit_learn(ensemble.RandomForestClassifier(random_state=0), x, y),
    "boosting": lambda x, y: _scikit_learn(
        ensemble.GradientBoostingRegressor(max_features="sqrt", random_state=0), x, y
    ),
    "xgboost": lambda x, y: _boosted("xgboost", "XGBClassifier", x, y),
    "lightgbm": lambda x, y: _boosted("lightgbm", "LGBMRegressor", x, y),
}


@functools.cache
def exported(name: str) -> tuple[bytes, Array]:
    """The model, and rows that it has not seen."""
    x, y = table()
    x = _as_words(x) if name == "one-hot" else x
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        model = MODELS[name](x[:TRAINING_ROWS], y[:TRAINING_ROWS])
    return model.SerializeToString(), x[TRAINING_ROWS:]
