// One packet's samples to phase steps (features/settings.py says what they are).
#pragma once

#include "kernels/power.h"

namespace csi::CSI_ISA {

template <SampleType Type>
CSI_INLINE Complex load_complex(const char* source) {
  if constexpr (Type == SampleType::kInt16Pairs) {
    const U32 pairs = load<U32>(source);
    return {to_float((I32)(pairs << 16) >> 16), to_float((I32)pairs >> 16)};
  } else if constexpr (Type == SampleType::kComplex64) {
    return split_pairs(load<F32>(source), load<F32>(source + kBytes));
  } else {
    return split_pairs(load_doubles(source), load_doubles(source + 2 * kBytes));
  }
}

// Each kept sample's partner times its conjugate, over the sum of their powers, or 0 without a
// partner. Returns their sums. As in gather_power, a run overwrites the excess of the one before.
template <SampleType Type, int SampleBytes>
Complex pair_products(const AmplitudeArgs& args, const char* row, float* real, float* imaginary) {
  // Partners wrap around the row's end, and whole vectors must not be read past it.
  const int columns = args.packets.columns, seam_start = max(columns - kLanes, 0);
  char seam[(2 * kLanes + kPhaseStepLag) * SampleBytes];
  if (columns >= kLanes + kPhaseStepLag) {
    __builtin_memcpy(seam, row + seam_start * SampleBytes, kLanes * SampleBytes);
    __builtin_memcpy(seam + kLanes * SampleBytes, row, (kLanes + kPhaseStepLag) * SampleBytes);
  } else {
    for (int i = 0; i < 2 * kLanes + kPhaseStepLag; ++i) {
      __builtin_memcpy(seam + i * SampleBytes, row + (seam_start + i) % columns * SampleBytes,
                       SampleBytes);
    }
  }
  const auto at = [&](int column) {
    return column < seam_start ? row + ptrdiff_t{column} * SampleBytes
                               : seam + (column - seam_start) * SampleBytes;
  };
  const int32_t* has_partner = args.has_partner;
  Complex sum{};
  for (const ColumnRun *run = args.runs, *last = run + args.run_count; run < last; ++run) {
    const int first = run->first, count = run->count;
    for (int done = 0; done < count; done += kLanes) {
      const Complex a = load_complex<Type>(at(first + done)),
                    b = load_complex<Type>(at(first + done + kPhaseStepLag));
      const F32 weight = 1.0f / (a.real * a.real + 1e-30f + a.imaginary * a.imaginary +
                                 (b.real * b.real + b.imaginary * b.imaginary));
      const I32 paired = load<I32>(has_partner + done);
      const F32 along =
                    (F32)((I32)((b.real * a.real + b.imaginary * a.imaginary) * weight) & paired),
                across =
                    (F32)((I32)((b.imaginary * a.real - b.real * a.imaginary) * weight) & paired);
      store(real + done, along), store(imaginary + done, across);
      sum.real += along, sum.imaginary += across;
    }
    real += count, imaginary += count, has_partner += count + kWidestVector / sizeof(float);
  }
  return sum;
}

// `out` and `spare` have room for a vector past the kept columns. The samples must be complex.
inline void packet_phase_steps(const AmplitudeArgs& args, int packet, float* out, float* spare) {
  const char* row = args.packets.data + packet * args.packets.row_bytes;
  const SampleType type = args.packets.type;
  const auto products = type == SampleType::kInt16Pairs ? pair_products<SampleType::kInt16Pairs, 4>
                        : type == SampleType::kComplex64
                            ? pair_products<SampleType::kComplex64, 8>
                            : pair_products<SampleType::kComplex128, 16>;
  const Complex sum = products(args, row, spare, out);
  const float real = sum_lanes(sum.real), imaginary = sum_lanes(sum.imaginary);
  const float gain = 2 / __builtin_sqrtf(real * real + imaginary * imaginary + 1e-6f);
  for (int c = 0, kept = args.kept; c < kept; c += kLanes) {
    store(out + c, load<F32>(out + c) * (real * gain) - load<F32>(spare + c) * (imaginary * gain));
  }
}

inline void phase_steps(const AmplitudeArgs& args) {
  for (int packet = 0; packet < args.packets.rows; ++packet) {
    packet_phase_steps(args, packet, static_cast<float*>(args.out) + packet * args.out_pitch,
                       static_cast<float*>(args.scratch));
  }
}

}  // namespace csi::CSI_ISA
