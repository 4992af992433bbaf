"""scikit-learn's detectors and classifiers."""

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier, IsolationForest
from sklearn.impute import SimpleImputer
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

DETECTORS = ("kNN 5", "kNN 50", "Isolation Forest")
CLASSIFIERS = ("boosted trees", "extra trees")


class Detectors:
    """kNN is the mean distance to the neighbours, on standardised columns."""

    def __init__(self, train):
        self.train = train
        self.neighbours = NearestNeighbors(n_jobs=-1).fit(train)
        self.forest = IsolationForest(random_state=0).fit(train)

    def scores(self, rows=None):
        """Without `rows`, those of the training rows, none of which is its own neighbour."""
        distances, _ = self.neighbours.kneighbors(rows, min(50, len(self.train) - 1))
        forest = -self.forest.score_samples(self.train if rows is None else rows)
        return [distances[:, :5].mean(axis=1), distances.mean(axis=1), forest]


def classifier_scores(train, label, test):
    boosted = HistGradientBoostingClassifier(
        class_weight="balanced", l2_regularization=1, early_stopping=False
    )
    classifiers = boosted.set_params(random_state=0), ExtraTreesClassifier(random_state=0)
    return [classifier.fit(train, label).predict_proba(test)[:, 1] for classifier in classifiers]


def encoder(table, train):
    """Cells as scikit-learn needs them: one-hot labels, and standardised numbers with a flag where empty."""
    is_labels = np.array([not column.ordered for column in table.columns])
    fitted = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), is_labels),
        (make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler()), ~is_labels),
    ).fit(train.T)
    return lambda cells: fitted.transform(cells.T)
