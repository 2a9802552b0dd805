"""Gaussian filtering in linear time on the permutohedral lattice (Adams, Baek and Davis 2010).

In a basis of d of its d + 1 blur directions the lattice is the plain integer grid. A point's simplex then runs from
the floor of its coordinates to their ceiling, one axis at a time, largest fraction first. A vertex packs into one
integer key, and its neighbour along a direction is that key plus a constant.
"""

import math
import operator
from itertools import accumulate, pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from thriftseg.errors import ThriftsegError

MAX_INDEX = 2**31 - 1
MAX_KEY = 2**62
FRACTION_BITS = 24  # all that float32 holds
AXIS_BITS = 6


class _SparseMatrix(NamedTuple):
    """Compressed rows. Products only gather, so they need no atomic adds and are repeatable."""

    row_starts: Tensor
    columns: Tensor
    weights: Tensor

    @classmethod
    def of_equal_rows(cls, columns: Tensor, weights: Tensor) -> "_SparseMatrix":
        starts = torch.arange(0, weights.numel(), weights.shape[1], dtype=torch.int32, device=weights.device)
        return cls(starts, columns.flatten(), weights.flatten())

    def times(self, values: Tensor) -> Tensor:
        return embedding_bag(self.columns, values, self.row_starts, mode="sum", per_sample_weights=self.weights)


class Lattice:
    """Approximates out[p] = sum over q of exp(-|features[:, p] - features[:, q]|^2 / 2) x values[q].

    `features` is (dimensions, points), in standard deviations. Points of different `groups` (the images of a batch,
    numbered from 0) don't see each other. The scale is that of the published filter, about half of the exact sum.
    """

    def __init__(self, features: Tensor, groups: Tensor | None = None) -> None:
        dimensions, points = features.shape
        corners = dimensions + 1
        most_points = MAX_INDEX // (3 * corners)  # a blur has three entries for each vertex
        if points > most_points:
            raise ThriftsegError(f"The dense CRF takes at most {most_points:,} pixels at once, not {points:,}.")
        keys, weights, directions = _simplices(_grid_coordinates(features.float()), groups)
        keys, order = keys.flatten().sort(stable=True)
        vertices, vertex_of, counts = keys.unique_consecutive(return_inverse=True, return_counts=True)
        corner_vertices = torch.empty_like(order, dtype=torch.int32).scatter_(0, order, vertex_of.int())
        point_of = order.int().div_(corners, rounding_mode="trunc")
        self._splat = _SparseMatrix(
            (counts.cumsum(0) - counts).int(), point_of, weights.flatten().index_select(0, order)
        )
        self._blurs = [_blur_along(direction, vertices) for direction in directions]
        self._slice = _SparseMatrix.of_equal_rows(corner_vertices, weights.div_(1 + 2.0**-dimensions))

    def __call__(self, values: Tensor) -> Tensor:
        """Filter (points, channels) values, in float32."""
        values = values.float().contiguous()
        for stage in (self._splat, *self._blurs, self._slice):
            values = stage.times(values)
        return values

    def rescale(self, before: Tensor, after: Tensor) -> None:
        """From now on multiply each point's input by `before` and its output by `after`, at no cost per call."""
        self._splat.weights.mul_(before.index_select(0, self._splat.columns))
        self._slice.weights.view(len(after), -1).mul_(after[:, None])


def _grid_coordinates(features: Tensor) -> Tensor:
    # Sums rather than a matrix product, which autocast and TF32 would round.
    dimensions = len(features)
    scaled = [row * math.sqrt(2 / 3 / (axis + 1) / (axis + 2)) for axis, row in enumerate(features)]
    coordinates = features.new_empty(features.shape)
    total = dimensions * scaled[-1]
    for axis in reversed(range(dimensions)):
        total += scaled[axis]
        torch.sub(total, scaled[axis - 1], alpha=axis, out=coordinates[axis])
    return coordinates


def _simplices(coordinates: Tensor, groups: Tensor | None) -> tuple[Tensor, Tensor, list[int]]:
    """Each point's corner keys and barycentric weights, both (points, d + 1), and the blur directions as key steps."""
    floors = coordinates.floor()
    lowest = floors.amin(1)
    # Room for a simplex's far corner and that corner's neighbour, so that no step carries into the next axis.
    spans = (floors.amax(1) - lowest + 3).tolist()
    if not math.prod(spans) * (1 if groups is None else int(groups.max()) + 1) < MAX_KEY:
        raise ThriftsegError("The dense CRF's sigmas are too small for an image of this size: use larger ones.")
    *strides, group_stride = accumulate(map(int, spans), operator.mul, initial=1)
    first = torch.zeros_like(floors[0], dtype=torch.int64) if groups is None else groups * group_stride
    for row, low, stride in zip(floors, lowest, strides, strict=True):
        first.add_((row - low).long(), alpha=stride)

    fractions, steps = _largest_first(coordinates - floors, strides)
    keys = torch.stack(list(accumulate(steps, initial=first)), 1)
    weights = torch.stack([1 - fractions[0], *(a - b for a, b in pairwise(fractions)), fractions[-1]], 1)
    return keys, weights, [*strides, sum(strides)]


def _largest_first(fractions: Tensor, strides: list[int]) -> tuple[list[Tensor], list[Tensor]]:
    """Sort each point's fractions, and the strides of their axes with them.

    A sorting network on whole rows is far quicker than `sort` on many short columns; the axis rides in the low bits.
    Ties go to the lower axis, as in the published filter: they decide which vertices exist, and so what is blurred.
    """
    rows = [((row * 2**FRACTION_BITS).int() << AXIS_BITS) + tag for tag, row in enumerate(fractions.unbind()[::-1])]
    for end in range(1, len(rows)):
        for i in range(end, 0, -1):
            rows[i - 1], rows[i] = rows[i - 1].maximum(rows[i]), rows[i - 1].minimum(rows[i])
    stride_of_tag = torch.tensor(strides[::-1], device=fractions.device)
    return (
        [(row >> AXIS_BITS).float() / 2**FRACTION_BITS for row in rows],
        [stride_of_tag.index_select(0, row & (2**AXIS_BITS - 1)) for row in rows],
    )


def _blur_along(direction: int, vertices: Tensor) -> _SparseMatrix:
    """The kernel (1/2, 1, 1/2) over sorted vertex keys. A missing neighbour has weight 0."""
    count = len(vertices)
    own = torch.arange(count, dtype=torch.int32, device=vertices.device)
    wanted = vertices + direction
    after = torch.searchsorted(vertices, wanted, out_int32=True).clamp_(max=count - 1)
    has_after = vertices.index_select(0, after) == wanted
    # Inverting the links saves a second search. Vertices without a link write to a spare slot.
    before = torch.cat([own, own[:1]]).scatter_(0, torch.where(has_after, after, count).long(), own)[:-1]
    weights = torch.stack([(before != own).float() / 2, torch.ones_like(own).float(), has_after.float() / 2], 1)
    return _SparseMatrix.of_equal_rows(torch.stack([before, own, after], 1), weights)
