"""The model families: which network goes with which head."""

from densor.density.density import Density, output_sizes
from densor.density.features import Features
from densor.density.heads.logistic import LogisticMixture
from densor.density.networks.made import Made
from densor.schemas.layout import Layout
from densor.schemas.options import Architecture, Family


def build(family: Family, layout: Layout, sizes: Architecture, dropout: float = 0.0) -> Density:
    """An untrained density."""
    features = Features(layout, sizes.knots)
    head = LogisticMixture(sizes.components)
    network = Made(features.sizes, output_sizes(layout, head), sizes, dropout)
    return Density(layout, features, network, head)
