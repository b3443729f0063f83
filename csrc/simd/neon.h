// ARM NEON: 32-bit and 64-bit, with the dot-product extension (Pi 5) or without (Pi 3 and 4).
#pragma once

#include <arm_neon.h>

#define CSI_VECTOR_BYTES 16
#include "simd/types.h"

namespace csi::CSI_ISA {

CSI_INLINE Complex split_pairs(F32 a, F32 b) {
  const float32x4x2_t halves = vuzpq_f32((float32x4_t)a, (float32x4_t)b);
  return {(F32)halves.val[0], (F32)halves.val[1]};
}

constexpr int kTilePanels = 1;
constexpr int kUnboundedQuads = 4;

#ifdef __aarch64__

constexpr int kFloatTileRows = 4;

// The generic forms become a comparison and a selection, because of how they treat NaN.
CSI_INLINE F32 min(F32 a, F32 b) { return vminq_f32(a, b); }
CSI_INLINE F32 max(F32 a, F32 b) { return vmaxq_f32(a, b); }
CSI_INLINE F32 pair_sums(F32 a, F32 b) { return vpaddq_f32(a, b); }
CSI_INLINE float sum_lanes(F32 x) { return vaddvq_f32(x); }
CSI_INLINE I16 narrow(I32 a, I32 b) { return vqmovn_high_s32(vqmovn_s32(a), b); }
CSI_INLINE I8 narrow(I16 a, I16 b) { return vqmovn_high_s16(vqmovn_s16(a), b); }
CSI_INLINE I16 pack(I32 a, I32 b) { return vuzp1q_s16((I16)a, (I16)b); }
CSI_INLINE I8 pack(I16 a, I16 b) { return vuzp1q_s8((I8)a, (I8)b); }
CSI_INLINE I16 pack_rounded(F32 a, F32 b) { return pack((I32)a, (I32)b); }

CSI_INLINE F32 load_pair_squares(const char* source) {
  const float32x4x2_t parts = vld2q_f32(reinterpret_cast<const float*>(source));
  return vfmaq_f32(parts.val[0] * parts.val[0], parts.val[1], parts.val[1]);
}

CSI_INLINE F32 mantissa(F32 x) {
  asm("bif %0.16b, %1.16b, %2.16b" : "+w"(x) : "w"(splat<F32>(1.0f)), "w"(splat<I32>(0x7fffff)));
  return x;
}

#else

constexpr int kFloatTileRows = 2;

CSI_INLINE F32 pair_sums(F32 a, F32 b) { return split_pairs(a, b).sum(); }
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

CSI_INLINE I32 load_widened(const int8_t* source) {
  const int8x8_t bytes = vreinterpret_s8_s32(vdup_n_s32(load<int32_t>(source)));
  return (I32)vmovl_s16(vget_low_s16(vmovl_s8(bytes)));
}
CSI_INLINE I32 load_widened(const int16_t* source) { return (I32)vmovl_s16(vld1_s16(source)); }

CSI_INLINE U16 add_byte_pairs(U16 sums, U8 x) {
  return (U16)vpadalq_u8((uint16x8_t)sums, (uint8x16_t)x);
}

CSI_INLINE U16 subtract_to_zero(U16 a, U16 b) {
  return (U16)vqsubq_u16((uint16x8_t)a, (uint16x8_t)b);
}

#ifdef __ARM_FEATURE_DOTPROD

constexpr int kWeightStep = 4;
constexpr int kByteTileRows = 4;

template <int Quads, int Rows, int Vectors, class Place>
CSI_INLINE void accumulate_quads(I32 (&sums)[Rows][Vectors], const int8_t* const (&inputs)[Rows],
                                 const Place place, const int8_t* weights,
                                 ptrdiff_t /*panel_pitch*/) {
  CSI_EACH(quad, Quads) {
    CSI_EACH(row, Rows) {
      // A float only so that it is loaded straight into a vector register.
      const float input = load<float>(inputs[row] + place(quad));
      CSI_EACH(v, Vectors) {
        const I8 weight = load<I8>(weights + 64 * quad + kBytes * v);
        I32 sum = sums[row][v];
        asm("sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sum) : "w"(weight), "w"(input));
        sums[row][v] = sum;
      }
    }
  }
}

#else

constexpr int kWeightStep = 2;
constexpr int kByteTileRows = kFloatTileRows;

// Eight channels' products with two inputs, four channels in each half.
CSI_INLINE void multiply_bytes(bool first, int8x16_t weights, int8x16_t input, int16x8_t& low,
                               int16x8_t& high) {
  low = first ? vmull_s8(vget_low_s8(weights), vget_low_s8(input))
              : vmlal_s8(low, vget_low_s8(weights), vget_low_s8(input));
#ifdef __aarch64__
  high = first ? vmull_high_s8(weights, input) : vmlal_high_s8(high, weights, input);
#else
  high = first ? vmull_s8(vget_high_s8(weights), vget_low_s8(input))
               : vmlal_s8(high, vget_high_s8(weights), vget_low_s8(input));
#endif
}

// A window's lines have no fourth input, so the third goes alone, to sixteen channels at once.
template <int Rows, int Vectors, class Place>
CSI_INLINE void accumulate_third_inputs(I32 (&sums)[Rows][Vectors],
                                        const int8_t* const (&inputs)[Rows], const Place place,
                                        const int8_t* weights) {
  int8x16_t third[3];
  CSI_EACH(line, 3) third[line] = vld2q_s8(weights + 64 * line + 32).val[0];
  CSI_EACH(row, Rows) {
    int16x8_t partial[2] = {};
    CSI_EACH(line, 3) {
      int8x16_t input = vld1q_dup_s8(inputs[row] + place(line) + 2);
      asm volatile("" : "+w"(input));
      multiply_bytes(line == 0, third[line], input, partial[0], partial[1]);
    }
    CSI_EACH(v, Vectors) {
      const int16x4_t half = v % 2 ? vget_high_s16(partial[v / 2]) : vget_low_s16(partial[v / 2]);
      int32x4_t sum = vaddw_s16((int32x4_t)sums[row][v], half);
      asm volatile("" : "+w"(sum));
      sums[row][v] = (I32)sum;
    }
  }
}

// Sums stay in int16 across the quads and are widened once, which the bound on the weights
// (kernels/api.h) makes exact.
template <int Quads, int Rows, int Vectors, class Place>
CSI_INLINE void accumulate_quads(I32 (&sums)[Rows][Vectors], const int8_t* const (&inputs)[Rows],
                                 const Place place, const int8_t* weights,
                                 ptrdiff_t /*panel_pitch*/) {
  constexpr bool kWindow = Quads == 3;
  CSI_EACH(pair, kWindow ? 1 : 2) {
    CSI_EACH(row, Rows) {
      int16x8_t partial[Vectors] = {};
      CSI_EACH(quad, Quads) {
        const int8_t* source = inputs[row] + place(quad) + 2 * pair;
        int8x16_t input = vreinterpretq_s8_s16(vdupq_n_s16(load<int16_t>(source)));
        asm volatile("" : "+w"(input));  // one broadcast for both halves, and in this order
        CSI_EACH(half, 2) {
          multiply_bytes(quad == 0, vld1q_s8(weights + 64 * quad + 32 * pair + 16 * half), input,
                         partial[2 * half], partial[2 * half + 1]);
        }
      }
      CSI_EACH(v, Vectors) {
        int32x4_t sum = vpadalq_s16((int32x4_t)sums[row][v], partial[v]);
        asm volatile("" : "+w"(sum));
        sums[row][v] = (I32)sum;
      }
    }
  }
  if constexpr (kWindow) accumulate_third_inputs(sums, inputs, place, weights);
}

#endif

}  // namespace csi::CSI_ISA
