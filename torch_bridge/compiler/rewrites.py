"""Changes to a whole graph of aten operators, before it is cut into forward and backward."""

from torch.fx import GraphModule, Node

from torch_bridge.compiler import layouts
from torch_bridge.dispatch import aten


def rewrite(module: GraphModule) -> GraphModule:
    for node in list(module.graph.nodes):
        if node.target is aten.native_batch_norm_backward.default and node.args[7]:
            # Unused in training. If they were saved, the running statistics could not be updated in place.
            node.update_arg(3, None)
            node.update_arg(4, None)
        elif node.target is aten.hardtanh_backward.default:
            _mask_by_result(node)
    layouts.choose(module.graph)
    module.recompile()
    return module


def _mask_by_result(backward: Node) -> None:
    """A clamp's result lies between the bounds just where its input does, so the input need not be stored."""
    _, source, *bounds = backward.args
    if not isinstance(source, Node) or any(bound not in range(-256, 257) for bound in bounds):
        return  # another bound might be rounded on its way into the result
    for user in list(source.users):
        is_its_clamp = user.target is aten.hardtanh.default and list(user.args[1:]) == bounds and user < backward
        if is_its_clamp and not _leaves_the_graph(user):
            backward.update_arg(1, user)


def _leaves_the_graph(node: Node) -> bool:
    """Whether the caller gets its memory, and may write to that before the backward pass."""
    return any(user.op == "output" or (layouts.is_view(user) and _leaves_the_graph(user)) for user in node.users)
