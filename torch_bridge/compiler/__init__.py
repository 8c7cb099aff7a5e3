"""The `torch.compile` back end.

backend     AOTAutograd's graphs, after the `rewrites` that need to see forward and backward together
graph       a graph as segments, with the operators that must run eagerly between them
literals    tensors that a graph spells out, which are uploaded once
offsets     integers that change at each call, which go to the device so that one plan serves them all
collection  runs a segment's operators on tensors without memory, and lists the `steps` that they would launch
passes      fuse and drop steps; they know problems and expressions, but no operator
lowering    gives the remaining steps their memory (`workspace`), and makes a command list of them
segment     finds the list for a call's shapes in the one cache, and replays it
"""
