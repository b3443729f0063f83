// The one ISA header that this translation unit is compiled for. Each of them provides:
//
//   multiply_add(sum, a, b)    sum += a * b, the inner step of the float matrix product
//   split_pairs(a, b)          the even lanes of a and then b, and their odd lanes
//   pair_sums(a, b)            sums of adjacent lanes of a, then of b
//   sum_lanes(x)               the sum of all lanes
//   narrow(a, b)               a and then b, saturated from int32 to int16 or from int16 to int8
//   multiply_q15(a, b)         (a * b + 2^14) >> 15
//   subtract_to_zero(a, b)     max(a - b, 0), unsigned
//   accumulate_quads(...)      the inner loop of the int8 matrix product (kernels/matmul.h)
//   kUnboundedQuads            how many quads it may take at once of weights that have 7 bits
//   kWeightStep                how many consecutive int8 weights of one channel lie together
//   kByteTileRows, kFloatTileRows, kTilePanels   the tile that fills the registers
//
// types.h has generic forms of a few more, which a header may overload.
#pragma once

#include CSI_SIMD_HEADER
