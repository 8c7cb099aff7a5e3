"""From Dynamo's graph, through AOTAutograd, to graphs of aten operators that can be replayed."""

from typing import Any

from torch.fx import GraphModule

from torch_bridge.compat.tracing import aot_autograd, min_cut_rematerialization_partition, taking_a_list
from torch_bridge.compiler import rewrites
from torch_bridge.compiler.graph import Graph


def compile_graph(module: GraphModule, inputs: list[Any]) -> Any:
    backend = aot_autograd(
        fw_compiler=lambda forward, _: _runner(forward, "forward"),
        bw_compiler=lambda backward, _: _runner(backward, "backward"),
        inference_compiler=lambda whole, _: _runner(rewrites.rewrite(whole), "inference"),
        partition_fn=_partition,
        keep_inference_input_mutations=True,
    )
    return backend(module, inputs)


def _partition(joint: GraphModule, inputs: Any, **options: Any) -> Any:
    """Cheap element-wise results are computed again in the backward pass, where they fuse, instead of being saved."""
    return min_cut_rematerialization_partition(rewrites.rewrite(joint), inputs, **options)


def _runner(module: GraphModule, kind: str) -> Any:
    return taking_a_list(Graph(module, kind).run)  # the list is ours, so saved tensors can be freed early
