// x86-64 with AVX2 and FMA.
#pragma once

#include <immintrin.h>

#define CSI_VECTOR_BYTES 32
#include "simd/types.h"

namespace csi::CSI_ISA {

constexpr int kWeightStep = 4;
constexpr int kByteTileRows = 4;
constexpr int kFloatTileRows = 6;
constexpr int kTilePanels = 1;

CSI_INLINE F32 pair_sums(F32 a, F32 b) {
  const F32 sums = _mm256_shuffle_ps(a, b, 0x88) + _mm256_shuffle_ps(a, b, 0xdd);
  return (F32)_mm256_permute4x64_pd((__m256d)sums, 0xd8);
}

CSI_INLINE float sum_lanes(F32 x) {
  __m128 half = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
  half += _mm_movehl_ps(half, half);
  return half[0] + half[1];
}

CSI_INLINE I16 narrow(I32 a, I32 b) { return (I16)_mm256_packs_epi32((__m256i)a, (__m256i)b); }
CSI_INLINE I8 narrow(I16 a, I16 b) { return (I8)_mm256_packs_epi16((__m256i)a, (__m256i)b); }

CSI_INLINE I8 restore_order(I8 x) {
  return (I8)_mm256_permutevar8x32_epi32((__m256i)x, (__m256i)I32{0, 4, 1, 5, 2, 6, 3, 7});
}

CSI_INLINE I16 multiply_q15(I16 a, I16 b) {
  return (I16)_mm256_mulhrs_epi16((__m256i)a, (__m256i)b);
}

CSI_INLINE U16 subtract_to_zero(U16 a, U16 b) {
  return (U16)_mm256_subs_epu16((__m256i)a, (__m256i)b);
}

// Sums stay in int16 for the whole group and are widened once, which the bound on the weights
// (kernels/api.h) makes exact.
template <int Quads, int Rows, int Vectors>
CSI_INLINE void accumulate_quads(I32 (&sums)[Rows][Vectors], const int8_t* const (&inputs)[Rows],
                                 ptrdiff_t offset, ptrdiff_t quad_pitch, const int8_t* weights,
                                 ptrdiff_t /*panel_pitch*/) {
  I16 partial[Rows][Vectors];
  CSI_UNROLL for (int quad = 0; quad < Quads; ++quad) {
    CSI_UNROLL for (int row = 0; row < Rows; ++row) {
      const auto input = _mm256_set1_epi32(load<int32_t>(inputs[row] + offset + quad * quad_pitch));
      CSI_UNROLL for (int v = 0; v < Vectors; ++v) {
        const auto weight = load<__m256i>(weights + 64 * quad + kBytes * v);
        const I16 pairs = (I16)_mm256_maddubs_epi16(input, weight);
        partial[row][v] = quad ? partial[row][v] + pairs : pairs;
        asm volatile("" : "+x"(partial[row][v]));  // or GCC reorders the sums and spills them
      }
    }
  }
  CSI_UNROLL for (int row = 0; row < Rows; ++row) {
    CSI_UNROLL for (int v = 0; v < Vectors; ++v) {
      sums[row][v] += (I32)_mm256_madd_epi16((__m256i)partial[row][v], _mm256_set1_epi16(1));
    }
  }
}

}  // namespace csi::CSI_ISA
