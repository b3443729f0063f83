// Two antennas of one radio to their ratio (features/settings.py says what it is).
#pragma once

#include "kernels/power.h"

namespace csi::CSI_ISA {

template <SampleType Type>
CSI_INLINE Complex load_complex(const char* source) {
  if constexpr (Type == SampleType::kInt16Pairs) {
    return widen_pairs(load<U32>(source));
  } else if constexpr (Type == SampleType::kComplex64) {
    return split_pairs(load<F32>(source), load<F32>(source + kBytes));
  } else {
    return split_pairs(load_doubles(source), load_doubles(source + 2 * kBytes));
  }
}

// As gather_power, but the real and the imaginary parts. Both rows end in zeros.
template <SampleType Type, int SampleBytes>
void gather_parts(const AmplitudeArgs& args, const char* row, float* real, float* imaginary) {
  for (const ColumnStrip *strip = args.strips, *last = strip + args.strip_count; strip < last;
       ++strip) {
    const char* source = row + ptrdiff_t{strip->first} * SampleBytes;
    const int count = strip->count;
    char padded[kLanes * SampleBytes] = {};
    if (count < kLanes) {
      __builtin_memcpy(padded, source, count * SampleBytes);
      source = padded;
    }
    for (int done = 0; done < count; done += kLanes) {
      const int at = max(min(done, count - kLanes), 0);
      const Complex samples = load_complex<Type>(source + at * SampleBytes);
      store(real + at, samples.real), store(imaginary + at, samples.imaginary);
    }
    real += count, imaginary += count;
  }
  store(real, F32{}), store(imaginary, F32{});
}

class AntennaRatios {
 public:
  explicit AntennaRatios(const RatioArgs& args)
      : args_(args),
        pitch_(round_up(args.amplitude.kept, kLanes) + kLanes),
        rows_(static_cast<float*>(args.amplitude.scratch)) {}

  void run() {
    const int packets = args_.amplitude.packets.rows, kept = args_.amplitude.kept;
    float *const usual_real = rows_ + 4 * pitch_, *const usual_imaginary = rows_ + 5 * pitch_;
    for (int c = 0; c < 2 * pitch_; ++c) usual_real[c] = 0;
    double own_total = 0, other_total = 0;
    for (int packet = 0; packet < packets; ++packet) {
      read(packet);
      F32 own{}, other{};
      for (int c = 0; c < kept; c += kLanes) {
        const Pair pair = pair_at(c);
        own += pair.own, other += pair.other;
        store(usual_real + c, load<F32>(usual_real + c) + pair.product.real);
        store(usual_imaginary + c, load<F32>(usual_imaginary + c) + pair.product.imaginary);
      }
      own_total += sum_lanes(own), other_total += sum_lanes(other);
    }
    const double samples = double(packets) * kept;
    const float own_gain = samples / max(own_total, 1e-30),
                other_gain = samples / max(other_total, 1e-30);
    const double product_gain = 2 * __builtin_sqrt(double(own_gain) * other_gain);
    for (int c = 0; c < kept; ++c) {
      const double real = usual_real[c], imaginary = usual_imaginary[c];
      const double length = __builtin_sqrt(real * real + imaginary * imaginary);
      const double gain = length > 0 ? product_gain / length : 0;
      usual_real[c] = real * gain, usual_imaginary[c] = imaginary * gain;
    }
    for (int packet = 0; packet < packets; ++packet) {
      read(packet);
      for (int c = 0; c < kept; c += kLanes) {
        const Pair pair = pair_at(c);
        const F32 own = pair.own * own_gain, other = pair.other * other_gain;
        const F32 weight = 1.0f / (own + other + 1e-6f);
        const F32 turn = pair.product.imaginary * load<F32>(usual_real + c) -
                         pair.product.real * load<F32>(usual_imaginary + c);
        store(rows_ + c, (own - other) * weight), store(rows_ + pitch_ + c, turn * weight);
      }
      const ptrdiff_t at = ptrdiff_t{packet} * kept;
      __builtin_memcpy(args_.balance + at, rows_, kept * sizeof(float));
      __builtin_memcpy(args_.turn + at, rows_ + pitch_, kept * sizeof(float));
    }
  }

 private:
  struct Pair {
    F32 own, other;   // powers
    Complex product;  // the own sample times the other's conjugate
  };

  void read(int packet) const {
    const Packets& own = args_.amplitude.packets;
    const auto gather =
        own.type == SampleType::kInt16Pairs  ? gather_parts<SampleType::kInt16Pairs, 4>
        : own.type == SampleType::kComplex64 ? gather_parts<SampleType::kComplex64, 8>
                                             : gather_parts<SampleType::kComplex128, 16>;
    gather(args_.amplitude, own.data + packet * own.row_bytes, rows_, rows_ + pitch_);
    gather(args_.amplitude, args_.partner + packet * own.row_bytes, rows_ + 2 * pitch_,
           rows_ + 3 * pitch_);
  }

  CSI_INLINE Pair pair_at(int column) const {
    const float* at = rows_ + column;
    const Complex a{load<F32>(at), load<F32>(at + pitch_)},
        b{load<F32>(at + 2 * pitch_), load<F32>(at + 3 * pitch_)};
    return {
        a.power(),
        b.power(),
        {a.real * b.real + a.imaginary * b.imaginary, a.imaginary * b.real - a.real * b.imaginary}};
  }

  const RatioArgs args_;
  const ptrdiff_t pitch_;
  float* const rows_;  // the two antennas' parts, then those of their usual product
};

inline void antenna_ratios(const RatioArgs& args) { AntennaRatios(args).run(); }

}  // namespace csi::CSI_ISA
