"""Matrix products by tiles. Each tile uses the cheapest of three algorithms.

Tiles depend on shapes alone, so results do not depend on the number of threads.
"""

from __future__ import annotations

from functools import cache, reduce

import numpy as np

from ..ir import BOOL
from ..jit import compile_function
from . import dense, lookup, sparse
from .tile import (
    LANES,
    PREFETCH_DISTANCE,
    TILE_SIZE,
    Tile,
    choose_tile_shape,
    get_panel_offset,
    get_panel_width,
)


@cache
def compile_tile_product(left_dtype: np.dtype) -> int:
    """Compile the routine that fills a tile of a product, and return its address.

    Each algorithm's `estimate_cost` is its time per row of the right matrix, in a common unit.
    """
    tile = Tile(left_dtype)
    costs = {route: route.estimate_cost(tile) for route in (sparse, dense, lookup)}
    min_cost, is_done = reduce(np.minimum, costs.values()), tile.code.create_constant(0, BOOL)
    for route, cost in costs.items():
        with tile.code.emit_if((cost == min_cost) & (is_done ^ 1)):
            route.multiply_tile(tile)
        is_done = is_done | (cost == min_cost)
    return compile_function(tile.code)
