// x86-64 with AVX-512 F, BW and VNNI.
#pragma once

#ifdef CSI_EMULATE_AVX512  // lets a CPU without AVX-512 test this path
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#else
#include <immintrin.h>
#endif

#define CSI_VECTOR_BYTES 64
#include "simd/types.h"

namespace csi::CSI_ISA {

constexpr int kWeightStep = 4;
constexpr int kByteTileRows = 8;
constexpr int kFloatTileRows = 8;
constexpr int kTilePanels = 2;
constexpr int kUnboundedQuads = 4;

CSI_INLINE F32 min(F32 a, F32 b) { return _mm512_min_ps(a, b); }
CSI_INLINE F32 max(F32 a, F32 b) { return _mm512_max_ps(a, b); }
CSI_INLINE void multiply_add(F32& sum, F32 a, float b) { sum += a * b; }

#ifndef CSI_EMULATE_AVX512
CSI_INLINE void stream(float* target, F32 value) { _mm512_stream_ps(target, value); }
CSI_INLINE void end_streaming() { _mm_sfence(); }

CSI_INLINE I32 load_widened(const int8_t* source) {
  return (I32)_mm512_cvtepi8_epi32(load<__m128i>(source));
}
CSI_INLINE I32 load_widened(const int16_t* source) {
  return (I32)_mm512_cvtepi16_epi32(load<__m256i>(source));
}
#endif

CSI_INLINE Complex split_pairs(F32 a, F32 b) {
  const I32 even = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
  return {(F32)_mm512_permutex2var_ps(a, (__m512i)even, b),
          (F32)_mm512_permutex2var_ps(a, (__m512i)(even + 1), b)};
}

CSI_INLINE F32 pair_sums(F32 a, F32 b) { return split_pairs(a, b).sum(); }

CSI_INLINE float sum_lanes(F32 x) {
  const I32 lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  CSI_EACH(bit, 4) {
    x += (F32)_mm512_permutex2var_ps(x, (__m512i)(lanes ^ 1 << bit), x);
  }
  return x[0];
}

// Packing works within 128-bit quarters; this puts a's results before b's.
CSI_INLINE __m512i join(__m512i x) {
  return _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), x);
}

CSI_INLINE I16 narrow(I32 a, I32 b) {
  return (I16)join(_mm512_packs_epi32((__m512i)a, (__m512i)b));
}
CSI_INLINE I8 narrow(I16 a, I16 b) { return (I8)join(_mm512_packs_epi16((__m512i)a, (__m512i)b)); }

CSI_INLINE PanelBytes narrow_panel(const I32 (&x)[1]) {
  return (PanelBytes)_mm512_cvtsepi32_epi8((__m512i)x[0]);
}

CSI_INLINE I16 multiply_q15(I16 a, I16 b) {
  return (I16)_mm512_mulhrs_epi16((__m512i)a, (__m512i)b);
}

CSI_INLINE U16 subtract_to_zero(U16 a, U16 b) {
  return (U16)_mm512_subs_epu16((__m512i)a, (__m512i)b);
}

template <int Quads, int Rows, int Vectors, class Place>
CSI_INLINE void accumulate_quads(I32 (&sums)[Rows][Vectors], const int8_t* const (&inputs)[Rows],
                                 const Place place, const int8_t* weights, ptrdiff_t panel_pitch) {
  CSI_EACH(quad, Quads) {
    CSI_EACH(row, Rows) {
      const auto input = _mm512_set1_epi32(load<int32_t>(inputs[row] + place(quad)));
      CSI_EACH(v, Vectors) {
        const auto weight = load<__m512i>(weights + 64 * quad + panel_pitch * v);
#ifdef CSI_EMULATE_AVX512
        sums[row][v] = (I32)_mm512_dpbusd_epi32((__m512i)sums[row][v], input, weight);
#else
        // Around the intrinsic, GCC 12 copies every accumulator to another register and back.
        I32 sum = sums[row][v];
        asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(input), "v"(weight));
        sums[row][v] = sum;
#endif
      }
    }
  }
}

}  // namespace csi::CSI_ISA
