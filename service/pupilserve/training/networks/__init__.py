"""The networks. `forward` is the graph that is exported, and `compute_loss` is the objective.

The attribute names of their submodules are the keys of stored weights, and must not change.
"""
