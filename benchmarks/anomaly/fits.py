"""Default fits. Their networks can be kept, so that a change to the detector needs no new training."""

import pickle
from pathlib import Path
from unittest import mock

import densor
from densor.anomaly import Detector, Fold, KnownAnomalies
from densor.density import families
from densor.engine.runner import Runner
from densor.model import Model
from densor.queries.likelihood import Likelihood
from densor.tables.inference import load_table


class Fit:
    """What `densor.fit` hands to the detector. The density never sees a labelled anomaly, so one fit serves
    any number of labels."""

    def __init__(self, kept):
        self.table, self.card = load_table(kept["table"]), kept["card"]
        folds = [self._fold(*fold) for fold in kept["folds"]]
        self.final, self.folds = folds[0], folds[1:] or folds

    def _fold(self, weights, *rows):
        density = families.build(self.card.family, self.table.layout, self.card.architecture)
        density.load_state_dict(weights)
        return Fold(Likelihood(self.table, density, Runner().eager()), *rows)

    def model(self, labelled=None):
        """The model that `densor.fit` gives, with these rows added to the data and labelled."""
        anomalies = None
        if labelled is not None:
            anomalies = KnownAnomalies(
                self.table.parse(labelled), len(labelled) / (len(labelled) + self.card.rows)
            )
        detector = Detector.fit(self.final, self.folds, self.card.options.seed, anomalies)
        return Model(self.final.likelihood, detector, self.card)


class Fits:
    def __init__(self, folder: Path):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def __call__(self, name, data, **options) -> Fit:
        path = self.folder / f"{name}.pickle"
        if not path.exists():
            path.write_bytes(pickle.dumps(_trained(data, options)))
        return Fit(pickle.loads(path.read_bytes()))


def _trained(data, options):
    with mock.patch.object(Detector, "fit", wraps=Detector.fit) as calibration:
        model = densor.fit(data, device="cpu", **options)
    final, folds, *_ = calibration.call_args.args
    every = [final, *(fold for fold in folds if fold is not final)]
    return {
        "table": model.table.model_dump(mode="json"),
        "card": model.card,
        "folds": [(fold.likelihood.density.state_dict(), *fold[1:]) for fold in every],
    }
