// x86-64 with AVX2 and FMA.
#pragma once

#include <immintrin.h>

#define CSI_VECTOR_BYTES 32
#include "simd/types.h"

namespace csi::CSI_ISA {

constexpr int kWeightStep = 4;
constexpr int kByteTileRows = 6;
constexpr int kFloatTileRows = 6;
constexpr int kTilePanels = 1;
constexpr int kUnboundedQuads = 2;

CSI_INLINE F32 min(F32 a, F32 b) { return _mm256_min_ps(a, b); }
CSI_INLINE F32 max(F32 a, F32 b) { return _mm256_max_ps(a, b); }
CSI_INLINE void stream(float* target, F32 value) { _mm256_stream_ps(target, value); }
CSI_INLINE void end_streaming() { _mm_sfence(); }

// Left to itself, GCC moves the sums from register to register until it has to spill them.
CSI_INLINE void multiply_add(F32& sum, F32 a, float b) {
  asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(splat<F32>(b)));
}

// Two-source instructions work within 128-bit halves; this puts a's results before b's.
CSI_INLINE __m256i join(__m256i x) { return _mm256_permute4x64_epi64(x, 0xd8); }

CSI_INLINE F32 pair_sums(F32 a, F32 b) {
  return (F32)join((__m256i)(_mm256_shuffle_ps(a, b, 0x88) + _mm256_shuffle_ps(a, b, 0xdd)));
}

CSI_INLINE Complex split_pairs(F32 a, F32 b) {
  return {(F32)join((__m256i)_mm256_shuffle_ps(a, b, 0x88)),
          (F32)join((__m256i)_mm256_shuffle_ps(a, b, 0xdd))};
}

CSI_INLINE void transpose_tile(F32 (&x)[kLanes]) {
  F32 pairs[kLanes], quads[kLanes];
  CSI_EACH(i, 4) {
    pairs[2 * i] = _mm256_unpacklo_ps(x[2 * i], x[2 * i + 1]);
    pairs[2 * i + 1] = _mm256_unpackhi_ps(x[2 * i], x[2 * i + 1]);
  }
  CSI_EACH(i, 4) {
    const F32 a = pairs[i / 2 * 4 + i % 2], b = pairs[i / 2 * 4 + i % 2 + 2];
    quads[2 * i] = _mm256_shuffle_ps(a, b, 0x44), quads[2 * i + 1] = _mm256_shuffle_ps(a, b, 0xee);
  }
  CSI_EACH(i, 4) {
    x[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
    x[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
  }
}

CSI_INLINE float sum_lanes(F32 x) {
  __m128 half = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
  half += _mm_movehl_ps(half, half);
  return half[0] + half[1];
}

CSI_INLINE I16 narrow(I32 a, I32 b) {
  return (I16)join(_mm256_packs_epi32((__m256i)a, (__m256i)b));
}
CSI_INLINE I8 narrow(I16 a, I16 b) { return (I8)join(_mm256_packs_epi16((__m256i)a, (__m256i)b)); }

CSI_INLINE PanelBytes narrow_panel(const I32 (&x)[2]) {
  const auto halves = (__m256i)narrow(x[0], x[1]);
  return (PanelBytes)_mm_packs_epi16(_mm256_castsi256_si128(halves),
                                     _mm256_extracti128_si256(halves, 1));
}

CSI_INLINE I32 load_widened(const int8_t* source) {
  return (I32)_mm256_cvtepi8_epi32(__m128i{load<long long>(source)});
}
CSI_INLINE I32 load_widened(const int16_t* source) {
  return (I32)_mm256_cvtepi16_epi32(load<__m128i>(source));
}

CSI_INLINE I16 multiply_q15(I16 a, I16 b) {
  return (I16)_mm256_mulhrs_epi16((__m256i)a, (__m256i)b);
}

CSI_INLINE U16 subtract_to_zero(U16 a, U16 b) {
  return (U16)_mm256_subs_epu16((__m256i)a, (__m256i)b);
}

// Sums stay in int16 for the whole group and are widened once, which the bound on the weights
// (kernels/api.h) makes exact.
template <int Quads, int Rows, int Vectors, class Place>
CSI_INLINE void accumulate_quads(I32 (&sums)[Rows][Vectors], const int8_t* const (&inputs)[Rows],
                                 const Place place, const int8_t* weights,
                                 ptrdiff_t /*panel_pitch*/) {
  I16 partial[Rows][Vectors];
  CSI_EACH(quad, Quads) {
    CSI_EACH(row, Rows) {
      const auto input = (__m256i)_mm256_set1_ps(load<float>(inputs[row] + place(quad)));
      CSI_EACH(v, Vectors) {
        const auto weight = load<__m256i>(weights + 64 * quad + kBytes * v);
        I16 pairs = (I16)_mm256_maddubs_epi16(input, weight);
        if (quad) pairs += partial[row][v];
        asm volatile("" : "+x"(pairs));  // or GCC reorders the sums and spills them
        partial[row][v] = pairs;
      }
    }
  }
  CSI_EACH(row, Rows) {
    CSI_EACH(v, Vectors) {
      sums[row][v] += (I32)_mm256_madd_epi16((__m256i)partial[row][v], _mm256_set1_epi16(1));
    }
  }
}

}  // namespace csi::CSI_ISA
