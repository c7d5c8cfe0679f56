"""Models as skl2onnx exports them by default, against scikit-learn's own answers."""

import numpy as np
import pytest
from onnx_models import DEVICES
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn import compose, datasets, ensemble, impute, linear_model, neighbors, preprocessing, svm, tree
from sklearn.pipeline import make_pipeline

import plait

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")

X, CLASSES = datasets.make_classification(240, 6, n_informative=4, n_classes=3, random_state=0)
X = X.astype(np.float32)
TRAIN, TEST = slice(160), slice(160, None)
GAPS = np.where(X > 1.5, np.nan, X)
CODES = (X[:, :3] > [-1, 0, 1]) + 4 * (X[:, 3:] > 0)
WORDS = np.array(["no", "sí", "", "", "maybe", "?"])[CODES]


def sessions(estimator, x, **options):
    model = to_onnx(estimator, x, **options).SerializeToString()
    return [plait.InferenceSession(model, device=device) for device in DEVICES]


@pytest.mark.parametrize(
    "classifier",
    [
        linear_model.LogisticRegression(),
        linear_model.SGDClassifier("log_loss", random_state=0),
        make_pipeline(preprocessing.StandardScaler(), svm.SVC(probability=True, random_state=0)),
        svm.SVC(kernel="poly"),
        svm.SVC(kernel="linear"),
        svm.LinearSVC(),
        tree.DecisionTreeClassifier(random_state=0),
        ensemble.RandomForestClassifier(16, random_state=0),
        ensemble.GradientBoostingClassifier(n_estimators=9, random_state=0),
        ensemble.AdaBoostClassifier(n_estimators=3, random_state=0),
        neighbors.KNeighborsClassifier(),
    ],
    ids=lambda classifier: type(classifier).__name__,
)
@pytest.mark.parametrize("labels", [[7, -2, 7], ["dog", "émeu", "cat"]], ids=["two numbers", "three names"])
def test_classifiers(classifier, labels):
    classifier.fit(X[TRAIN], np.take(labels, CLASSES[TRAIN]))
    for session in sessions(classifier, X[:1]):
        predicted, maps = session.run(None, {"X": X[TEST]})
        assert predicted.tolist() == classifier.predict(X[TEST]).tolist()
        if hasattr(classifier, "predict_proba"):
            rows = [[each[label] for label in classifier.classes_] for each in maps]
            np.testing.assert_allclose(rows, classifier.predict_proba(X[TEST]), atol=2e-5)


@pytest.mark.parametrize(
    "regressor",
    [
        linear_model.Ridge(),
        svm.SVR(),
        svm.SVR(kernel="linear"),
        ensemble.ExtraTreesRegressor(9, random_state=0),
        ensemble.GradientBoostingRegressor(n_estimators=9, random_state=0),
    ],
    ids=repr,
)
def test_regressors(regressor):
    regressor.fit(X[TRAIN], X[TRAIN, 0] * X[TRAIN, 1])
    for session in sessions(regressor, X[:1]):
        (predicted,) = session.run(None, {"X": X[TEST]})
        np.testing.assert_allclose(predicted.ravel(), regressor.predict(X[TEST]), atol=1e-5)


@pytest.mark.parametrize(
    ("transformer", "x"),
    [
        (preprocessing.RobustScaler(), X),
        (preprocessing.Normalizer(), X),
        (preprocessing.Binarizer(), X),
        (preprocessing.PolynomialFeatures(), X),
        (impute.SimpleImputer(), GAPS),
        (preprocessing.OneHotEncoder(sparse_output=False), CODES),
        (preprocessing.OneHotEncoder(sparse_output=False, drop="first"), WORDS),
        (preprocessing.OrdinalEncoder(), WORDS),
    ],
    ids=lambda value: type(value).__name__,
)
def test_transformers(transformer, x):
    for session in sessions(transformer.fit(x), x[:1]):
        np.testing.assert_allclose(session.run(None, {"X": x})[0], transformer.transform(x), 1e-6, 1e-6)


def test_a_table_of_numbers_and_words():
    table = np.c_[GAPS[:, :2].astype(object), WORDS[:, :1].astype(object)]
    numbers = make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    words = preprocessing.OneHotEncoder(handle_unknown="ignore")
    columns = compose.make_column_transformer((numbers, [0, 1]), (words, [2]))
    pipeline = make_pipeline(columns, linear_model.LogisticRegression()).fit(table, CLASSES)
    table[::7, 2] = "never seen"
    types = [("numbers", FloatTensorType([None, 2])), ("word", StringTensorType([None, 1]))]
    for session in sessions(pipeline, None, initial_types=types):
        _, maps = session.run(None, {"numbers": GAPS[:, :2], "word": table[:, 2:]})
        np.testing.assert_allclose(
            [[*each.values()] for each in maps], pipeline.predict_proba(table), atol=1e-5
        )


@pytest.mark.parametrize("kind", [tree.DecisionTreeClassifier, tree.DecisionTreeRegressor])
def test_the_leaf_that_a_row_reaches(kind):
    estimator = kind(max_depth=3, random_state=0).fit(X[TRAIN], CLASSES[TRAIN])
    options = {"decision_leaf": True} | ({"zipmap": False} if hasattr(estimator, "classes_") else {})
    for session in sessions(estimator, X[:1], options=options):
        np.testing.assert_array_equal(session.run(None, {"X": X[TEST]})[-1].ravel(), estimator.apply(X[TEST]))
