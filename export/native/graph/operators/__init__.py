"""PyTorch's operators as steps. Importing this fills `table.OPERATORS`."""

from csi_edge.export.native.graph.operators import (
    arithmetic,
    attention,
    layout,
    products,
    recurrent,
    reductions,
)

__all__ = ["arithmetic", "attention", "layout", "products", "recurrent", "reductions"]
