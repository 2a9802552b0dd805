"""All that `predict` does to an image, as one ONNX graph: parts that torch exports, and a loop over tiles."""

import math
from fractions import Fraction
from typing import cast

import onnx
import torch
from torch import Tensor, nn
from torch.export import Dim
from torch.nn import functional as F

from thriftseg.formats.card import ModelCard, Scale
from thriftseg.inference.logits import at_least, blending_stride, fading, tile_layout, tile_unit
from thriftseg.models.networks.base import COARSEST_STRIDE, Network
from thriftseg.models.normaliser import Normaliser
from thriftseg.models.resizing import nearest_multiple, resize

OPSET = 18
"""The first whose Resize antialiases."""
TRACED_SIZE = 224, 336
FREE_AXES = {(torch.uint8, 4): (0, 1, 2), (torch.float32, 4): (0, 2, 3), (torch.float32, 2): (0, 1)}
"""Of images, of maps and of a canvas."""
FRAME = """
segment (uint8[batch, height, width, {bands}] image) => (
    uint8[batch, height, width] mask, float[batch, {classes}, height, width] probabilities, uint8[?, ?, ?, ?] resized
) <float[1, 1, 1, 1] nothing = {{0}}, int64[2] sides = {{2, 3}}, bool always = {{1}}> {{
    shape = Shape(image)
    size, count, layout = Layout(shape)
    canvas = ConstantOfShape(size)
    resized, whole = Scaled(image, canvas)
    sums = Loop(count, always, nothing) <
        body = each_tile (int64 number, bool going, float[?, ?, ?, ?] earlier) => (bool on, float[?, ?, ?, ?] later) {{
            start, end, margin = Place(number, size, layout)
            tile = Slice(whole, start, end, sides)
            faded = Faded(tile, whole)
            placed = Pad(faded, margin, , sides)
            later = Add(earlier, placed)
            on = Identity(going)
        }}
    >
    mask, probabilities = Classes(sums, image)
}}
"""
"""`resized` is there to be checked. An image that needs no tiles is its own single tile."""


class Layout(nn.Module):
    """`Network.working_size` in whole numbers; and the tiles' count, and their `tile_layout` down and across."""

    def __init__(self, scale: Scale, network: Network) -> None:
        super().__init__()
        self.scale, self.multiple, self.tile_side = scale, network.size_multiple, network.tile_side

    def forward(self, shape: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        sides = shape[1:3]
        over, under = (
            Fraction(self.scale.factor or self.scale.short_side or 1).limit_denominator(10_000).as_integer_ratio()
        )
        shortest = under if self.scale.factor else sides.amin(0)
        size = _nearest((2 * sides * over + shortest) // (2 * shortest), self.multiple)
        size = torch.where(self._is_large(size), _nearest(size, math.lcm(self.multiple, COARSEST_STRIDE)), size)
        side = torch.where(self._is_large(size), self.tile_side, size)
        layout = torch.stack(tile_layout(size, side, tile_unit(self.multiple)))
        return size, layout[0, 0] * layout[0, 1], layout

    def _is_large(self, size: Tensor) -> Tensor:
        return size[0] * size[1] > self.tile_side**2


def _nearest(lengths: Tensor, multiple: int) -> Tensor:
    return at_least((lengths + multiple // 2) // multiple, 1) * multiple


class Scaled(nn.Module):
    """The image at the canvas's size, as pixels and as the network takes it."""

    def __init__(self, card: ModelCard) -> None:
        super().__init__()
        self.normalise = Normaliser(card.normalisation)

    def forward(self, image: Tensor, canvas: Tensor) -> tuple[Tensor, Tensor]:
        scaled = image.permute(0, 3, 1, 2).float()
        for size in ((image.shape[1], canvas.shape[1]), canvas.shape):  # as torch resizes 8 bits: across, then down
            scaled = F.interpolate(scaled, size, mode="bilinear", antialias=True).add(0.5).floor()
        scaled = scaled.permute(0, 2, 3, 1)
        return scaled.to(torch.uint8), self.normalise(scaled)


class Place(nn.Module):
    """A tile's corners in the image, and the margins around its logits."""

    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride

    def forward(self, number: Tensor, size: Tensor, layout: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        start = torch.stack([number // layout[0, 1], number % layout[0, 1]]) * layout[1]
        end = size.minimum(start + layout[2])
        return start, end, torch.cat([start, size - end]) // self.stride


class Faded(nn.Module):
    """A tile's weighted logits, with the weights as a last channel."""

    def __init__(self, network: Network, stride: int) -> None:
        super().__init__()
        self.network, self.stride = network, stride

    def forward(self, tile: Tensor, whole: Tensor) -> Tensor:
        logits = self.network.coarse(tile)
        is_part = cast(int, torch.sym_min(whole.shape[2] + whole.shape[3] - tile.shape[2] - tile.shape[3], 1))
        size = [(1 - is_part) * logits.shape[axis] + is_part * (tile.shape[axis] // self.stride) for axis in (2, 3)]
        logits = resize(logits, *size)
        return torch.cat([logits, torch.ones_like(logits[:, :1])], 1) * fading(*size)


class Classes(nn.Module):
    def forward(self, sums: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
        logits = resize(sums[:, :-1] / sums[:, -1:], *image.shape[1:3])
        return logits.argmax(1).to(torch.uint8), logits.softmax(1)


@torch.no_grad()
def onnx_model(card: ModelCard, network: Network) -> onnx.ModelProto:
    bands, classes = card.architecture.bands, len(card.classes)
    tile = torch.zeros(2, bands, *(nearest_multiple(side, tile_unit(network.size_multiple)) for side in TRACED_SIZE))
    stride = blending_stride(tile, network.coarse(tile))
    image = torch.empty(2, 300, 400, bands, dtype=torch.uint8)
    parts = [
        _exported(Faded(network, stride), tile, torch.empty(3, bands, 500, 600)),
        _exported(Layout(card.scale, network), torch.tensor(image.shape)),
        _exported(Scaled(card), image, torch.empty(TRACED_SIZE)),
        _exported(Place(stride), torch.tensor(0), torch.tensor(TRACED_SIZE), torch.ones(3, 2, dtype=torch.long)),
        _exported(Classes(), torch.empty(2, classes + 1, 50, 60), image),
    ]
    graph = onnx.parser.parse_graph(FRAME.format(bands=bands, classes=classes))
    _splice(graph, {part.graph.name: part.graph for part in parts})
    graph.initializer.extend(tensor for part in parts for tensor in part.graph.initializer)
    return onnx.helper.make_model(graph, opset_imports=parts[0].opset_import, ir_version=parts[0].ir_version)


def _exported(part: nn.Module, *examples: Tensor) -> onnx.ModelProto:
    free = [dict.fromkeys(FREE_AXES.get((each.dtype, each.dim()), ()), Dim.DYNAMIC) for each in examples]
    program = torch.onnx.export(part.eval(), examples, dynamic_shapes=free, opset_version=OPSET, verbose=False)
    assert program is not None
    model = program.model_proto
    model.graph.name = type(part).__name__
    onnx.compose.add_prefix_graph(model.graph, f"{model.graph.name}/", inplace=True)
    for item in (*model.graph.node, *model.graph.initializer):
        del item.metadata_props[:]  # stack traces, with the paths of this installation
    return model


def _splice(graph: onnx.GraphProto, parts: dict[str, onnx.GraphProto]) -> None:
    """Puts each part's nodes in the place of the node that names it."""
    nodes = []
    for node in graph.node:
        if node.op_type == "Loop":
            _splice(node.attribute[0].g, parts)
        if part := parts.get(node.op_type):
            entering = zip(node.input, (value.name for value in part.input), strict=True)
            leaving = zip((value.name for value in part.output), node.output, strict=True)
            nodes += [*map(_passing, entering), *part.node, *map(_passing, leaving)]
        else:
            nodes.append(node)
    del graph.node[:]
    graph.node.extend(nodes)


def _passing(names: tuple[str, str]) -> onnx.NodeProto:
    return onnx.helper.make_node("Identity", names[:1], names[1:])
