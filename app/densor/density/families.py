"""The model families: which network goes with which head, and the settings that suit each."""

from torch import nn

from densor.density.density import Density, output_sizes
from densor.density.ensemble import Ensemble, EnsembleSampler, orders
from densor.density.features import Features
from densor.density.heads.base import NumberHead
from densor.density.heads.gaussian import GaussianMixture
from densor.density.heads.logistic import LogisticMixture
from densor.density.heads.monotone import Monotone
from densor.density.networks.base import Network
from densor.density.networks.convolution import Convolution
from densor.density.networks.innovations import Innovations, widened
from densor.density.networks.made import Made
from densor.density.networks.nade import Nade, Rnade
from densor.density.networks.orderless import Orderless
from densor.density.sampler import Sampler
from densor.schemas.errors import InputError
from densor.schemas.layout import Layout
from densor.schemas.options import Architecture, Family, Recipe, Schedule

PIXELS_PER_BATCH = 4096


def build(family: Family, layout: Layout, sizes: Architecture, dropout: float = 0.0) -> Density:
    """An untrained density."""
    features, head = Features(layout, sizes.knots), _head(family, layout, sizes)
    outputs = output_sizes(layout, head)
    if family == "orderless":
        orderless = Orderless(features.sizes, outputs, sizes, orders(layout, sizes.orders), dropout)
        return Ensemble(layout, features, orderless, head)
    numbers = [index for index, variable in enumerate(layout) if variable.number and sizes.innovations]
    network = _network(family, layout, (widened(features, numbers), outputs), sizes, dropout)
    return Density(
        layout, features, Innovations(network, features, outputs, numbers) if numbers else network, head
    )


def sampler(density: Density, draw_number: nn.Module) -> Sampler:
    """`draw_number` is the head's `NumberDraw`, or something quicker that stands for it."""
    if isinstance(density, Ensemble) and density.members > 1:
        return EnsembleSampler(density, draw_number)
    return Sampler(density, draw_number)


def defaults(family: Family, layout: Layout, rows: int) -> Recipe:
    """Where a family departs from the settings sized for `made`. Only the fields that are set count."""
    match family:
        case "nade" | "rnade":
            # The one hidden layer is all the network has, and costs little.
            return Recipe(architecture=Architecture(width=128 if rows < 5000 else 256))
        case "orderless":
            return Recipe(architecture=Architecture(depth=3, skip=len(layout) <= 256))
        case "nits-conv":
            batch_size = min(max(PIXELS_PER_BATCH // len(layout), 4), 256)
            return Recipe(
                architecture=Architecture(width=32, depth=3, knots=0),
                schedule=Schedule(batch_size=batch_size),
            )
        case _:
            return Recipe()


def _network(
    family: Family, layout: Layout, ends: tuple[list[int], list[int]], sizes: Architecture, dropout: float
) -> Network:
    match family:
        case "nade":
            return Nade(*ends, sizes.width, dropout)
        case "rnade":
            return Rnade(*ends, sizes.width, dropout)
        case "nits-conv":
            return Convolution(*ends, _image_shape(layout), sizes, dropout)
        case _:
            return Made(*ends, sizes, dropout)


def _head(family: Family, layout: Layout, sizes: Architecture) -> NumberHead:
    if family in ("nits", "nits-conv"):
        return Monotone(sizes.monotone)
    if family == "rnade":
        return GaussianMixture(sizes.components, any(v.number.step > 0 for v in layout if v.number))
    return LogisticMixture(sizes.components)


def _image_shape(layout: Layout) -> tuple[int, int, int]:
    if (last := layout[-1].place) is None:
        raise InputError(
            "nits-conv takes images: an array of shape (n, height, width[, channels])", ("family",)
        )
    row, column, channel = last
    return row + 1, column + 1, channel + 1
