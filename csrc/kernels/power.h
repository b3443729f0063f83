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

// What brings a packet's mean power to one. The row ends in zeros.
CSI_INLINE float inverse_gain(const float* power, int count, U32& largest_bits) {
  F32 sum{};
  U32 largest = largest_bits;
  for (int c = 0; c < count; c += kLanes) {
    sum += load<F32>(power + c);
    largest = max(largest, load<U32>(power + c));
  }
  largest_bits = max(largest, (U32)sum);
  const float total = sum_lanes(sum);
  return total > 1e-30f ? count / total : 1;
}

CSI_INLINE F32 load_doubles(const char* source) {
  typedef double F64 __attribute__((vector_size(2 * kBytes)));
  F64 values;
  __builtin_memcpy(&values, source, sizeof values);
  return __builtin_convertvector(values, F32);
}

// A negative amplitude keeps its sign, so that it is refused along with NaN; -0 loses it.
CSI_INLINE F32 signed_square(F32 x) { return x * abs(x) + 0.0f; }

template <SampleType Type>
CSI_INLINE F32 load_power(const char* source) {
  if constexpr (Type == SampleType::kInt16Pairs) {
    const U32 pairs = load<U32>(source);
    const F32 real = to_float((I32)(pairs << 16) >> 16), imaginary = to_float((I32)pairs >> 16);
    return real * real + imaginary * imaginary;
  } else if constexpr (Type == SampleType::kComplex64) {
    const F32 a = load<F32>(source), b = load<F32>(source + kBytes);
    return pair_sums(a * a, b * b);
  } else if constexpr (Type == SampleType::kComplex128) {
    const F32 a = load_doubles(source), b = load_doubles(source + 2 * kBytes);
    return pair_sums(a * a, b * b);
  } else if constexpr (Type == SampleType::kFloat32) {
    return signed_square(load<F32>(source));
  } else {
    return signed_square(load_doubles(source));
  }
}

// Each run is written in whole vectors, and the next one overwrites the excess. Nothing past the
// row's end is read: it may be the end of the caller's memory.
template <SampleType Type, int SampleBytes>
void gather_power(const AmplitudeArgs& args, const char* row, float* power) {
  const int columns = args.packets.columns;
  for (const ColumnRun *run = args.runs, *last = run + args.run_count; run < last; ++run) {
    const int first = run->first, count = run->count;
    const char* source = row + ptrdiff_t{first} * SampleBytes;
    const int readable = min(count, columns - first - kLanes + 1);
    int done = 0;
    _Pragma("GCC unroll 2") for (; done < readable; done += kLanes) {
      store(power + done, load_power<Type>(source + done * SampleBytes));
    }
    if (done < count && count >= kLanes) {
      store(power + count - kLanes, load_power<Type>(source + (count - kLanes) * SampleBytes));
    } else if (done < count) {
      char padded[kLanes * SampleBytes] = {};
      __builtin_memcpy(padded, source, count * SampleBytes);
      store(power, load_power<Type>(padded));
    }
    power += count;
  }
  store(power, F32{});
}

using PowerReader = void (*)(const AmplitudeArgs&, const char*, float*);

inline PowerReader power_reader(SampleType type) {
  switch (type) {
    case SampleType::kInt16Pairs:
      return gather_power<SampleType::kInt16Pairs, 4>;
    case SampleType::kComplex64:
      return gather_power<SampleType::kComplex64, 8>;
    case SampleType::kComplex128:
      return gather_power<SampleType::kComplex128, 16>;
    case SampleType::kFloat32:
      return gather_power<SampleType::kFloat32, 4>;
    default:
      return gather_power<SampleType::kFloat64, 8>;
  }
}

}  // namespace csi::CSI_ISA
