"""Densor as a scikit-learn outlier detector, and as an imputer."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, OutlierMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from densor.api import fit
from densor.schemas.api import ScoreOptions
from densor.schemas.choices import Device, Family
from densor.schemas.validation import checked
from densor.tables.io.frames import kind_of, to_polars

RandomState = int | np.random.RandomState | None


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """The parameters are those of `densor.fit`, and `model_` is the fitted `densor.Model`."""

    def __init__(
        self,
        family: Family,
        max_time: float | None,
        types: Mapping[str, str] | None,
        recipe: Mapping[str, Any] | None,
        device: Device,
        random_state: RandomState,
    ) -> None:
        self.family = family
        self.max_time = max_time
        self.types = types
        self.recipe = recipe
        self.device = device
        self.random_state = random_state

    def _fit(self, X: Any) -> None:
        self.model_ = fit(
            self._frame(X, reset=True),
            family=self.family,
            seed=_seed(self.random_state),
            max_time=self.max_time,
            types=self.types or {},
            recipe=self.recipe or {},
            device=self.device,
        )

    def _frame(self, X: Any, reset: bool) -> pl.DataFrame:
        is_frame = hasattr(X, "columns")
        array_checks = {"ensure_all_finite": "allow-nan", "ensure_min_samples": 2 if reset else 1}
        frame = to_polars(validate_data(self, X, reset=reset, skip_check_array=is_frame, **array_checks))
        # scikit-learn matches columns by position.
        names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(frame.width)])
        return frame.rename(dict(zip(frame.columns, names, strict=True)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class OutlierDetector(OutlierMixin, _Estimator):  # type: ignore[misc]
    """Flags records whose p-value is at most `alpha`, so about that share of normal ones.

    A data frame may hold categories, times and empty cells as they are.
    """

    def __init__(
        self,
        alpha: float = 0.01,
        *,
        family: Family = "made",
        max_time: float | None = None,
        types: Mapping[str, str] | None = None,
        recipe: Mapping[str, Any] | None = None,
        device: Device = "auto",
        random_state: RandomState = 0,
    ) -> None:
        super().__init__(family, max_time, types, recipe, device, random_state)
        self.alpha = alpha

    def fit(self, X: Any, y: object = None) -> Self:
        """`y` plays no part."""
        checked(ScoreOptions, alpha=self.alpha)
        self._fit(X)
        # scikit-learn counts a decision of zero as normal, and a p-value equal to alpha is an anomaly.
        self.offset_ = float(np.nextafter(np.log10(self.alpha), np.inf))
        self._frame_kind = kind_of(X) if hasattr(X, "columns") else "numpy"
        return self

    def score_samples(self, X: Any) -> NDArray[np.float64]:
        """Minus the risk, which is log10 of the p-value: the lower, the more unusual."""
        check_is_fitted(self)
        return -np.asarray(self.model_.score(self._frame(X, reset=False))["risk"])

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Negative for an anomaly."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> NDArray[np.int64]:
        """-1 for an anomaly and 1 for a normal record."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def sample(self, n_samples: int = 1, random_state: RandomState = None) -> Any:
        """Synthetic records, in the kind of frame that `fit` was given."""
        check_is_fitted(self)
        return self.model_.sample(n_samples, seed=_seed(random_state), frame=self._frame_kind)


class Imputer(OneToOneFeatureMixin, TransformerMixin, _Estimator):  # type: ignore[misc]
    """Fills empty cells with the likeliest label and the median or, with `sample_posterior`, with draws.

    A data frame comes back as one, since its columns need not be numbers.
    """

    def __init__(
        self,
        *,
        sample_posterior: bool = False,
        family: Family = "made",
        max_time: float | None = None,
        types: Mapping[str, str] | None = None,
        recipe: Mapping[str, Any] | None = None,
        device: Device = "auto",
        random_state: RandomState = 0,
    ) -> None:
        super().__init__(family, max_time, types, recipe, device, random_state)
        self.sample_posterior = sample_posterior

    def fit(self, X: Any, y: object = None) -> Self:
        """`y` plays no part."""
        self._fit(X)
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        frame, seed = self._frame(X, reset=False), _seed(self.random_state) if self.sample_posterior else None
        if hasattr(X, "columns") and list(X.columns) == frame.columns:
            return self.model_.impute(X, seed)
        return self.model_.impute(frame, seed).to_numpy()


def _seed(random_state: RandomState) -> int:
    return int(check_random_state(random_state).randint(2**31))
