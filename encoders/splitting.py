"""Finds the first layers of a user's encoder that read one tile at a time."""

import copy
from typing import NamedTuple

from torch import fx, nn

from encoders.contract import View

_POINTWISE_MODULES = {nn.ELU, nn.GELU, nn.Identity, nn.LeakyReLU, nn.ReLU, nn.SiLU, nn.Tanh}
_POINTWISE_MODULES |= {nn.BatchNorm2d, nn.Dropout, nn.Dropout2d, nn.Sigmoid}  # In eval mode.
_POINTWISE = {"add", "contiguous", "div", "elu", "float", "gelu", "leaky_relu", "mul", "relu"}
_POINTWISE |= {"sigmoid", "silu", "sub", "tanh", "truediv"}
_LIBRARIES = {"_operator", "torch", "torch._C._nn", "torch.nn.functional"}


class Split(NamedTuple):
    """An encoder in three parts, whose weights keep their names."""

    cells: nn.Module  # From tiles [tile, channels, size, size] to [tile, feature, 1, 1].
    window: tuple[str, nn.Conv2d] | None  # A convolution that follows, and its name.
    rest: nn.Module  # From that one's maps, and a tensor of the frames' shape, to the features.


def split(encoder: nn.Module, view: View) -> Split | None:
    """Returns None unless the encoder starts with a convolution whose kernel and stride are a tile.

    Pointwise layers may come before that and after it.
    """
    if view.vocabulary or any(m._forward_hooks or m._forward_pre_hooks for m in encoder.modules()):
        return None
    try:
        traced = fx.symbolic_trace(copy.deepcopy(encoder))
    except Exception:  # Tracing runs the user's code on stand-ins, which need not suit it.
        return None
    frames = next(iter(traced.graph.nodes))
    chain, size, window = [frames], view.sprite_size, None
    while len(users := [n for n in chain[-1].users if not _reads_shape(n, frames)]) == 1:
        [node] = users
        if node.all_input_nodes != [chain[-1]]:
            break
        layer = traced.get_submodule(node.target) if node.op == "call_module" else None
        if type(layer) is nn.Conv2d and layer.padding_mode == "zeros":
            if _reads_whole_blocks(layer, size):
                size //= layer.stride[0]
            else:
                is_plain = layer.groups == 1 and not isinstance(layer.padding, str)
                window = (node.target, layer) if is_plain else None
                break
        elif not _is_pointwise(node, layer):
            break
        chain.append(node)
    if size != 1 or not (window or view.sprite_size > 1):
        return None

    cells, known = fx.Graph(), dict[fx.Node, fx.Node]()
    for node in chain:
        known[node] = cells.node_copy(node, known.__getitem__)
    cells.output(known[chain[-1]])
    rest = fx.Graph()
    maps, shaped = rest.placeholder("maps"), rest.placeholder("frames")
    known = dict.fromkeys(chain, shaped) | {users[0] if window else chain[-1]: maps}
    rest.output(rest.graph_copy(traced.graph, known))
    return Split(fx.GraphModule(traced, cells).eval(), window, fx.GraphModule(traced, rest).eval())


def _reads_shape(node: fx.Node, frames: fx.Node) -> bool:
    reads = node.target == "size" or (node.target is getattr and node.args[1] == "shape")
    return reads and node.args[0] is frames


def _reads_whole_blocks(layer: nn.Conv2d, size: int) -> bool:
    side = layer.stride[0]
    is_plain = layer.padding in ((0, 0), "valid") and layer.dilation == (1, 1)
    return is_plain and layer.kernel_size == layer.stride == (side, side) and size % side == 0


def _is_pointwise(node: fx.Node, layer: nn.Module | None) -> bool:
    if isinstance(layer, nn.BatchNorm2d) and not layer.track_running_stats:
        return False
    if layer is not None:
        return type(layer) in _POINTWISE_MODULES
    if node.op == "call_method":
        return str(node.target).rstrip("_") in _POINTWISE
    name = getattr(node.target, "__name__", "").rstrip("_")
    return name in _POINTWISE and node.target.__module__ in _LIBRARIES
