// Any little-endian CPU: the compiler's generic vectors and nothing else.
#pragma once

#define CSI_VECTOR_BYTES 16
#include "simd/types.h"

namespace csi::CSI_ISA {

constexpr int kWeightStep = 2;
constexpr int kByteTileRows = 2;
constexpr int kFloatTileRows = 2;
constexpr int kTilePanels = 1;
constexpr int kUnboundedQuads = 2;

CSI_INLINE void multiply_add(F32& sum, F32 a, float b) { sum += a * b; }

CSI_INLINE Complex split_pairs(F32 a, F32 b) {
  return {F32{a[0], a[2], b[0], b[2]}, F32{a[1], a[3], b[1], b[3]}};
}

CSI_INLINE F32 pair_sums(F32 a, F32 b) { return split_pairs(a, b).sum(); }

CSI_INLINE float sum_lanes(F32 x) { return (x[0] + x[2]) + (x[1] + x[3]); }

template <class Lane, int Highest, class Wide>
CSI_INLINE I8 saturate(Wide a, Wide b) {
  typedef Lane Half __attribute__((vector_size(kBytes / 2)));
  typedef uint64_t Halves __attribute__((vector_size(kBytes)));
  const Wide top = Wide{} + Highest;
  const auto half = [&](Wide x) {
    return (uint64_t)__builtin_convertvector(min(max(x, ~top), top), Half);
  };
  return (I8)Halves{half(a), half(b)};
}

CSI_INLINE I16 narrow(I32 a, I32 b) { return (I16)saturate<int16_t, INT16_MAX>(a, b); }
CSI_INLINE I8 narrow(I16 a, I16 b) { return saturate<int8_t, INT8_MAX>(a, b); }

CSI_INLINE I16 multiply_q15(I16 a, I16 b) {
  const auto low = [](I16 x) { return (I32)((U32)x << 16) >> 16; };
  const U32 even = (U32)((low(a) * low(b) + (1 << 14)) >> 15);
  const U32 odd = (U32)((((I32)a >> 16) * ((I32)b >> 16) + (1 << 14)) >> 15);
  return (I16)((even & 0xffff) | odd << 16);
}

CSI_INLINE U16 subtract_to_zero(U16 a, U16 b) { return max(a, b) - b; }

template <int Quads, int Rows, int Vectors, class Place>
CSI_INLINE void accumulate_quads(I32 (&sums)[Rows][Vectors], const int8_t* const (&inputs)[Rows],
                                 const Place place, const int8_t* weights,
                                 ptrdiff_t /*panel_pitch*/) {
  CSI_EACH(pair, 2) {
    CSI_EACH(half, 2) {
      I16 partial[Rows] = {};
      CSI_EACH(quad, Quads) {
        // Eight channels' weights for two inputs: the low and the high byte of each lane.
        const U16 both = load<U16>(weights + 64 * quad + 32 * pair + kBytes * half);
        const I16 first = (I16)(both << 8) >> 8, second = (I16)both >> 8;
        CSI_EACH(row, Rows) {
          const int8_t* input = inputs[row] + place(quad) + 2 * pair;
          partial[row] += first * int16_t{input[0]} + second * int16_t{input[1]};
        }
      }
      CSI_EACH(row, Rows) {
        typedef int32_t Wide __attribute__((vector_size(2 * kBytes)));
        const Wide wide = __builtin_convertvector(partial[row], Wide);
        sums[row][2 * half] += I32{wide[0], wide[1], wide[2], wide[3]};
        sums[row][2 * half + 1] += I32{wide[4], wide[5], wide[6], wide[7]};
      }
    }
  }
}

}  // namespace csi::CSI_ISA
