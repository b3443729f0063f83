// ARM NEON: 32-bit and 64-bit, with the dot-product extension (Pi 5) or without (Pi 3 and 4).
#pragma once

#include <arm_neon.h>

#define CSI_VECTOR_BYTES 16
#include "simd/types.h"

namespace csi::CSI_ISA {

constexpr int kTilePanels = 1;

#ifdef __aarch64__

constexpr int kFloatTileRows = 4;

// The generic forms become a comparison and a selection, because of how they treat NaN.
CSI_INLINE F32 min(F32 a, F32 b) { return vminq_f32(a, b); }
CSI_INLINE F32 max(F32 a, F32 b) { return vmaxq_f32(a, b); }
CSI_INLINE F32 pair_sums(F32 a, F32 b) { return vpaddq_f32(a, b); }
CSI_INLINE float sum_lanes(F32 x) { return vaddvq_f32(x); }
CSI_INLINE I16 narrow(I32 a, I32 b) { return vqmovn_high_s32(vqmovn_s32(a), b); }
CSI_INLINE I8 narrow(I16 a, I16 b) { return vqmovn_high_s16(vqmovn_s16(a), b); }

#else

constexpr int kFloatTileRows = 2;

CSI_INLINE F32 pair_sums(F32 a, F32 b) {
  const float32x4x2_t halves = vuzpq_f32((float32x4_t)a, (float32x4_t)b);
  return (F32)vaddq_f32(halves.val[0], halves.val[1]);
}

CSI_INLINE float sum_lanes(F32 x) { return (x[0] + x[2]) + (x[1] + x[3]); }

CSI_INLINE I16 narrow(I32 a, I32 b) {
  return (I16)vcombine_s16(vqmovn_s32((int32x4_t)a), vqmovn_s32((int32x4_t)b));
}

CSI_INLINE I8 narrow(I16 a, I16 b) {
  return (I8)vcombine_s8(vqmovn_s16((int16x8_t)a), vqmovn_s16((int16x8_t)b));
}

#endif

CSI_INLINE void multiply_add(F32& sum, F32 a, float b) { sum += a * b; }

CSI_INLINE I16 multiply_q15(I16 a, I16 b) { return (I16)vqrdmulhq_s16((int16x8_t)a, (int16x8_t)b); }

CSI_INLINE U16 subtract_to_zero(U16 a, U16 b) {
  return (U16)vqsubq_u16((uint16x8_t)a, (uint16x8_t)b);
}

#ifdef __ARM_FEATURE_DOTPROD

constexpr int kWeightStep = 4;
constexpr int kByteTileRows = 4;

template <int Quads, int Rows, int Vectors>
CSI_INLINE void accumulate_quads(I32 (&sums)[Rows][Vectors], const int8_t* const (&inputs)[Rows],
                                 ptrdiff_t offset, ptrdiff_t quad_pitch, const int8_t* weights,
                                 ptrdiff_t /*panel_pitch*/) {
  CSI_EACH(quad, Quads) {
    CSI_EACH(row, Rows) {
      // A float only so that it is loaded straight into a vector register.
      const float input = load<float>(inputs[row] + offset + quad * quad_pitch);
      CSI_EACH(v, Vectors) {
        const I8 weight = load<I8>(weights + 64 * quad + kBytes * v);
        asm("sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sums[row][v]) : "w"(weight), "w"(input));
      }
    }
  }
}

#else

constexpr int kWeightStep = 2;
constexpr int kByteTileRows = kFloatTileRows;

// One 8-lane multiplication covers two inputs and four channels. Sums stay in int16 across the
// quads and are widened once, which the bound on the weights (kernels/api.h) makes exact.
template <int Quads, int Rows, int Vectors>
CSI_INLINE void accumulate_quads(I32 (&sums)[Rows][Vectors], const int8_t* const (&inputs)[Rows],
                                 ptrdiff_t offset, ptrdiff_t quad_pitch, const int8_t* weights,
                                 ptrdiff_t /*panel_pitch*/) {
  CSI_EACH(pair, 2) {
    CSI_EACH(row, Rows) {
      int16x8_t partial[Vectors];
      CSI_EACH(quad, Quads) {
        const int8_t* source = inputs[row] + offset + quad * quad_pitch + 2 * pair;
        const int8x8_t input = vreinterpret_s8_s16(vdup_n_s16(load<int16_t>(source)));
        CSI_EACH(v, Vectors) {
          const int8x8_t weight = vld1_s8(weights + 64 * quad + 32 * pair + 8 * v);
          partial[v] = quad ? vmlal_s8(partial[v], weight, input) : vmull_s8(weight, input);
        }
      }
      CSI_EACH(v, Vectors) {
        sums[row][v] = (I32)vpadalq_s16((int32x4_t)sums[row][v], partial[v]);
      }
    }
  }
}

#endif

}  // namespace csi::CSI_ISA
