"""Any network as the engine's general stages.

`tracing` walks PyTorch's graph, and `operators` turns each node into the steps of a `Program`.
`fusion` merges steps, `precision` chooses what computes in int8, and `stages` plans the memory.
"""
