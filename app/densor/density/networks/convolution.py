"""Causal convolutions over an image, after van den Oord et al., "Pixel Recurrent Neural Networks" (2016).

Variables are in raster order, a pixel's channels together. The convolutions see only earlier pixels, and a
small network for each channel adds the channels before it in the same pixel.
"""

from collections.abc import Sequence
from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional

from densor.density.features import constant
from densor.density.networks.base import Network, Unrolling
from densor.schemas.options import Architecture

FIRST_RADIUS = 3

Canvas = dict[tuple[int, int], Tensor]
"""A layer's input at the pixels drawn so far, each (rows, channels)."""


def _gate(both: Tensor) -> Tensor:
    value, gate = both.chunk(2, -1)
    return value * functional.silu(gate)


class Causal(nn.Module):
    """A convolution over the rows above and the pixels to the left, with or without the pixel itself."""

    def __init__(self, inputs: int, outputs: int, radius: int, centre: bool) -> None:
        super().__init__()
        self.radius = radius
        self.window = list(product(range(-radius, 1), range(-radius, radius + 1)))
        seen = torch.tensor([place < (0, centre) for place in self.window])
        self.mask = constant(seen.float().repeat_interleave(inputs))
        # Kept as a matrix, which is what the optimiser works on.
        self.weight = nn.Parameter(torch.randn(outputs, len(self.mask)) / self.mask.sum() ** 0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, image: Tensor) -> Tensor:
        """From and to (rows, height, width, channels)."""
        radius = self.radius
        kernel = (self.weight * self.mask).reshape(len(self.bias), radius + 1, 2 * radius + 1, -1)
        padded = functional.pad(image, (0, 0, radius, radius, radius, 0))
        output = functional.conv2d(padded.permute(0, 3, 1, 2), kernel.permute(0, 3, 1, 2), self.bias)
        return output.permute(0, 2, 3, 1)

    def at(self, canvas: Canvas, row: int, column: int) -> Tensor:
        """The output at one pixel, from a canvas that holds nothing the mask hides."""
        places = [(row + down, column + right) for down, right in self.window]
        taps = [tap for tap, place in enumerate(places) if place in canvas]
        if not taps:
            return self.bias[None]
        # What is known before the first draw has one row, which stands for all.
        seen = [canvas[places[tap]] for tap in taps]
        inputs = torch.cat([pixel.expand_as(seen[-1]) for pixel in seen], 1)
        # A list as an index would be copied from the host, which a CUDA graph cannot hold.
        by_tap = self.weight.reshape(len(self.bias), len(places), -1)
        weight = torch.cat([by_tap[:, tap] for tap in taps], 1)
        return functional.linear(inputs, weight, self.bias)


class ConvolutionBlock(nn.Module):
    """A gated residual step over the nearest pixels."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.convolve = Causal(width, 2 * width, radius=1, centre=True)
        self.project = nn.Parameter(0.1 * torch.randn(width, width) / width**0.5)
        self.dropout = nn.Dropout(dropout)

    def forward(self, hidden: Tensor, convolved: Tensor) -> Tensor:
        return hidden + functional.linear(self.dropout(_gate(convolved)), self.project)


class Channel(nn.Module):
    """One channel's outputs, from its pixel's context and the features of the channels before it."""

    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.expand = nn.Linear(inputs, 2 * width)
        self.read_out = nn.Parameter(torch.zeros(outputs, inputs + width))

    def forward(self, known: Tensor) -> Tensor:
        return functional.linear(torch.cat([known, _gate(self.expand(known))], -1), self.read_out)


class Convolution(Network):
    any_order = False
    prefix_only = True

    def __init__(
        self,
        input_sizes: Sequence[int],
        output_sizes: Sequence[int],
        shape: tuple[int, int, int],
        sizes: Architecture,
        dropout: float,
    ) -> None:
        super().__init__(input_sizes, output_sizes)
        self.shape, self.features = shape, input_sizes[0]
        height, width, channels = shape
        self.embed = Causal(channels * self.features, sizes.width, FIRST_RADIUS, centre=False)
        self.place_bias = nn.Parameter(torch.zeros(height, width, sizes.width))
        self.blocks = nn.ModuleList(ConvolutionBlock(sizes.width, dropout) for _ in range(sizes.depth))
        self.channels = nn.ModuleList(
            Channel(sizes.width + earlier * self.features, sizes.width, output_sizes[0])
            for earlier in range(channels)
        )

    def forward(self, targets: Tensor, given: Tensor | None) -> Tensor:
        height, width, channels = self.shape
        image = targets.T.reshape(-1, height, width, channels * self.features)
        hidden = self.embed(image) + self.place_bias
        for block in self.blocks:
            assert isinstance(block, ConvolutionBlock)
            hidden = block(hidden, block.convolve(hidden))
        outputs = [
            channel(torch.cat([hidden, image[..., : earlier * self.features]], -1) if earlier else hidden)
            for earlier, channel in enumerate(self.channels)
        ]
        return torch.cat(outputs, -1).flatten(1).T + self.output_bias

    def unroll(self, given: Tensor | None) -> Unrolling:
        height, width, channels = self.shape
        image: Canvas = {}
        layers: list[Canvas] = [{} for _ in self.blocks]
        biases = enumerate(self.output_bias.chunk(self.variables))
        for row, column in product(range(height), range(width)):
            known = self.embed.at(image, row, column) + self.place_bias[row, column]
            for block, layer in zip(self.blocks, layers, strict=True):
                assert isinstance(block, ConvolutionBlock)
                layer[row, column] = known
                known = block(known, block.convolve.at(layer, row, column))
            for channel, (variable, bias) in zip(self.channels, biases, strict=False):
                features = (yield variable, channel(known).T + bias).T
                known = torch.cat([known + features[:, :1] * 0, features], 1)
            image[row, column] = known[:, -channels * self.features :]
