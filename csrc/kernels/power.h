// One packet's samples to squared amplitudes in the kept columns.
#pragma once

#include "kernels/math.h"

namespace csi::CSI_ISA {

constexpr float kRelativeFloor = 1e-4f;  // of power, once the gain is removed
constexpr float kNatsPerLogUnit = 0.5f * 0.69314718056f / kLogUnits;  // power to log amplitude

// As unsigned bits, infinity, NaN and negative numbers lie above every valid power.
inline bool any_invalid(U32 largest_bits) {
  bool found = false;
  for (int i = 0; i < kLanes; ++i) found |= largest_bits[i] >= 0x7f800000u;
  return found;
}

// The factor that brings a packet's mean power to one, from the sum of its `count` powers. `Value`
// is a float, or a vector with a packet in each lane. A packet of zeros stays as it is.
template <class Value>
CSI_INLINE Value inverse_gain(Value total, int count) {
  return total > 1e-30f ? float(count) / total : Value{} + 1.0f;
}

// The same for a row of one packet's powers, which ends in zeros.
CSI_INLINE float inverse_gain(const float* power, int count, U32& largest_bits) {
  F32 sum{};
  U32 largest = largest_bits;
  for (int c = 0; c < count; c += kLanes) {
    sum += load<F32>(power + c);
    largest = max(largest, load<U32>(power + c));
  }
  largest_bits = max(largest, (U32)sum);
  return inverse_gain(sum_lanes(sum), count);
}

CSI_INLINE F32 load_doubles(const char* source) {
  typedef double F64 __attribute__((vector_size(2 * kBytes)));
  F64 values;
  __builtin_memcpy(&values, source, sizeof values);
  return __builtin_convertvector(values, F32);
}

CSI_INLINE Complex widen_pairs(U32 int16_pairs) {
  return {to_float((I32)(int16_pairs << 16) >> 16), to_float((I32)int16_pairs >> 16)};
}

// A subnormal half is made as a normal float, 2^-14 too large.
CSI_INLINE F32 load_halves(const char* source) {
  typedef int16_t Halves __attribute__((vector_size(kBytes / 2)));
  const I32 bits = __builtin_convertvector(load<Halves>(source), I32), size = bits & 0x7fff;
  const I32 normal = (size << 13) + ((127 - 15) << 23);
  const I32 finite = size < 0x400 ? (I32)((F32)(normal + (1 << 23)) - 0x1p-14f) : normal;
  return (F32)(finite | ((size >= 0x7c00) & 0x7f800000) | (bits & INT32_MIN));
}

// A negative amplitude keeps its sign, so that it is refused along with NaN; -0 loses it.
CSI_INLINE F32 signed_square(F32 x) { return x * abs(x) + 0.0f; }

template <SampleType Type>
CSI_INLINE F32 load_power(const char* source) {
  if constexpr (Type == SampleType::kInt16Pairs) {
    return widen_pairs(load<U32>(source)).power();
  } else if constexpr (Type == SampleType::kComplex64) {
    return load_pair_squares(source);
  } else if constexpr (Type == SampleType::kComplex128) {
    const F32 a = load_doubles(source), b = load_doubles(source + 2 * kBytes);
    return pair_sums(a * a, b * b);
  } else if constexpr (Type == SampleType::kFloat32) {
    return signed_square(load<F32>(source));
  } else if constexpr (Type == SampleType::kFloat16) {
    return signed_square(load_halves(source));
  } else {
    return signed_square(load_doubles(source));
  }
}

// Each strip is written in whole vectors, and the next one overwrites the excess. Nothing past the
// last packet is read: it may be the end of the caller's memory.
template <SampleType Type, int SampleBytes>
void gather_power(const AmplitudeArgs& args, const char* row, float* power) {
  constexpr int kStep = kLanes * SampleBytes;
  const Packets& packets = args.packets;
  for (const ColumnStrip *strip = args.strips, *last = strip + args.strip_count; strip < last;
       ++strip) {
    const char* source = row + ptrdiff_t{strip->first} * SampleBytes;
    int left = strip->count;
    for (; left >= 4 * kLanes; left -= 4 * kLanes, source += 4 * kStep, power += 4 * kLanes) {
      CSI_EACH(v, 4) store(power + v * kLanes, load_power<Type>(source + v * kStep));
    }
    for (; left >= kLanes; left -= kLanes, source += kStep, power += kLanes) {
      store(power, load_power<Type>(source));
    }
    if (!left) continue;
    const char* end = packets.data + max<ptrdiff_t>((packets.rows - 1) * packets.row_bytes, 0) +
                      ptrdiff_t{packets.columns} * SampleBytes;
    if (end - source >= kStep) {
      store(power, load_power<Type>(source));
    } else {
      char padded[kStep] = {};
      __builtin_memcpy(padded, source, left * SampleBytes);
      store(power, load_power<Type>(padded));
    }
    power += left;
  }
  store(power, F32{});
}

// The same for kTransposedRows packets whose columns are contiguous.
template <SampleType Type, int SampleBytes>
void gather_transposed(const AmplitudeArgs& args, const char* row, float* power, ptrdiff_t pitch) {
  constexpr int kChunkBytes = kTransposedRows * SampleBytes, kCacheLine = 64;
  const ptrdiff_t column_bytes = args.packets.column_bytes;
  for (const ColumnStrip *strip = args.strips, *last = strip + args.strip_count; strip < last;
       ++strip) {
    const int first = strip->first, count = strip->count;
    for (int done = 0; done < count; done += kLanes) {
      const char* columns[kLanes];
      CSI_EACH(i, kLanes) {
        columns[i] = row + (first + min(done + i, count - 1)) * column_bytes;
        // A CPU's own prefetcher does not follow this many streams.
        CSI_EACH(line, (kChunkBytes + kCacheLine - 1) / kCacheLine) {
          __builtin_prefetch(columns[i] + 2 * kChunkBytes - 1 - line * kCacheLine);
        }
      }
      _Pragma("GCC unroll 1") for (int top = 0; top < kTransposedRows; top += kLanes) {
        F32 tile[kLanes];
        CSI_EACH(i, kLanes) tile[i] = load_power<Type>(columns[i] + top * SampleBytes);
        transpose_tile(tile);
        CSI_EACH(i, kLanes) store(power + (top + i) * pitch + done, tile[i]);
      }
    }
    power += count;
  }
  CSI_EACH(i, kTransposedRows) store(power + i * pitch, F32{});
}

struct PowerReader {
  void (*packet)(const AmplitudeArgs&, const char*, float*);
  void (*transposed)(const AmplitudeArgs&, const char*, float*, ptrdiff_t);
};

template <SampleType Type, int SampleBytes>
constexpr PowerReader kReaderOf{gather_power<Type, SampleBytes>,
                                gather_transposed<Type, SampleBytes>};

inline PowerReader power_reader(SampleType type) {
  switch (type) {
    case SampleType::kInt16Pairs:
      return kReaderOf<SampleType::kInt16Pairs, 4>;
    case SampleType::kComplex64:
      return kReaderOf<SampleType::kComplex64, 8>;
    case SampleType::kComplex128:
      return kReaderOf<SampleType::kComplex128, 16>;
    case SampleType::kFloat16:
      return kReaderOf<SampleType::kFloat16, 2>;
    case SampleType::kFloat32:
      return kReaderOf<SampleType::kFloat32, 4>;
    default:
      return kReaderOf<SampleType::kFloat64, 8>;
  }
}

}  // namespace csi::CSI_ISA
