// Sums, products, transposition and filters along contiguous memory.
#pragma once

#include "kernels/math.h"

namespace csi::CSI_ISA {

inline float sum_floats(const float* input, int count) {
  F32 sums[4] = {};
  int i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    CSI_EACH(v, 4) sums[v] += load<F32>(input + i + v * kLanes);
  }
  for (; i + kLanes <= count; i += kLanes) sums[0] += load<F32>(input + i);
  float sum = sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
  for (; i < count; ++i) sum += input[i];
  return sum;
}

template <int Rows>
CSI_INLINE void multiply_rows(const float* matrix, const float* bias, ptrdiff_t columns,
                              const float* input, float* out) {
  F32 sums[Rows] = {};
  ptrdiff_t whole = 0;
  for (; whole + kLanes <= columns; whole += kLanes) {
    CSI_EACH(row, Rows)
      sums[row] += load<F32>(matrix + row * columns + whole) * load<F32>(input + whole);
  }
  float totals[Rows];
  CSI_EACH(row, Rows) totals[row] = bias[row] + sum_lanes(sums[row]);
  for (ptrdiff_t c = whole; c < columns; ++c) {
    CSI_EACH(row, Rows) totals[row] += matrix[row * columns + c] * input[c];
  }
  CSI_EACH(row, Rows) out[row] = totals[row];
}

// `out` may be `bias`.
inline void matrix_vector(const float* matrix, const float* bias, int rows, int columns,
                          const float* input, float* out) {
  constexpr int kRows = 8;
  ptrdiff_t row = 0;
  for (; row + kRows <= rows; row += kRows) {
    multiply_rows<kRows>(matrix + row * columns, bias + row, columns, input, out + row);
  }
  for (; row < rows; ++row) {
    multiply_rows<1>(matrix + row * columns, bias + row, columns, input, out + row);
  }
}

inline int32_t sum_activations(const int8_t* input, int count) {
  U32 sums{};
  int i = 0;
  while (i + 4 * kBytes <= count) {
    U16 partial[2] = {};
    const int8_t* next = input + i;
    const int blocks = min((count - i) / (4 * kBytes), 64);  // so that 16 bits hold their sum
    for (i += blocks * 4 * kBytes; next < input + i; next += 4 * kBytes) {
      CSI_EACH(v, 2) {
        const U8 both = load<U8>(next + 2 * v * kBytes) + load<U8>(next + (2 * v + 1) * kBytes);
        partial[v] = add_byte_pairs(partial[v], both);  // 7 bits each, so `both` did not wrap
      }
    }
    const U32 pairs = (U32)(partial[0] + partial[1]);
    sums += (pairs & 0xffff) + (pairs >> 16);
  }
  int32_t sum = 0;
  for (int lane = 0; lane < kLanes; ++lane) sum += sums[lane];
  for (; i < count; ++i) sum += input[i];
  return sum;
}

inline void sum_planes(const float* input, int planes, ptrdiff_t pitch, int count,
                       float* __restrict out) {
  for (int i = 0; i < count; ++i) out[i] = 0;
  for (; planes >= 4; planes -= 4, input += 4 * pitch) {
    for (int i = 0; i < count; ++i) {
      out[i] += (input[i] + input[i + pitch]) + (input[i + 2 * pitch] + input[i + 3 * pitch]);
    }
  }
  for (; planes; --planes, input += pitch) {
    for (int i = 0; i < count; ++i) out[i] += input[i];
  }
}

inline void multiply_floats(const float* input, const float* factors, int count, bool streamed,
                            float* __restrict out) {
  int i = 0;
  if (streamed) {
    for (; i < count && uintptr_t(out + i) % kBytes; ++i) out[i] = input[i] * factors[i];
    for (; i + kLanes <= count; i += kLanes) {
      stream(out + i, load<F32>(input + i) * load<F32>(factors + i));
    }
    end_streaming();
  }
  _Pragma("GCC unroll 4") for (; i < count; ++i) out[i] = input[i] * factors[i];
}

// The last tile along each axis overlaps the one before it.
inline void transpose(const float* input, int rows, int columns, float* __restrict out) {
  const ptrdiff_t input_pitch = columns, out_pitch = rows;
  if (min(rows, columns) < kLanes) {
    for (int row = 0; row < rows; ++row) {
      for (int c = 0; c < columns; ++c) out[c * out_pitch + row] = input[row * input_pitch + c];
    }
    return;
  }
  for (int next_row = 0; next_row < rows; next_row += kLanes) {
    for (int next = 0; next < columns; next += kLanes) {
      const int row = min(next_row, rows - kLanes), column = min(next, columns - kLanes);
      F32 tile[kLanes];
      CSI_EACH(i, kLanes) tile[i] = load<F32>(input + (row + i) * input_pitch + column);
      transpose_tile(tile);
      CSI_EACH(i, kLanes) store(out + (column + i) * out_pitch + row, tile[i]);
    }
  }
}

template <class Unit, int Count>
CSI_INLINE void filter_block(const FilterPair& filter, int start) {
  constexpr int kStep = sizeof(Unit) / sizeof(float);
  Unit sums[2][Count] = {};
  for (int tap = 0; tap < filter.tap_count; ++tap) {
    CSI_EACH(v, Count) {
      const Unit source = load<Unit>(filter.sources[tap] + start + v * kStep);
      CSI_EACH(k, 2) sums[k][v] += filter.taps[k][tap] * source;
    }
  }
  CSI_EACH(k, 2) {
    CSI_EACH(v, Count) store(filter.out[k] + start + v * kStep, sums[k][v]);
  }
}

// A last block overlaps the one before it, so the outputs must not be among the sources.
template <class Unit, int Count>
CSI_INLINE bool filter_in_blocks(const FilterPair filter) {
  constexpr int kBlock = Count * sizeof(Unit) / sizeof(float);
  if (filter.length < kBlock) return false;
  for (int i = 0; i < filter.length; i += kBlock) {
    filter_block<Unit, Count>(filter, min(i, filter.length - kBlock));
  }
  return true;
}

inline void filter_pair(const FilterPair& filter) {
  filter_in_blocks<F32, 4>(filter) || filter_in_blocks<F32, 1>(filter) ||
      filter_in_blocks<float, 1>(filter);
}

}  // namespace csi::CSI_ISA
