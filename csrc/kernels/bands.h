// Packets straight to band means, a vector's worth of packets at a time, all within the first-level
// cache. A sum of logarithms is taken as the logarithm of a product.
#pragma once

#include "kernels/phase_steps.h"

namespace csi::CSI_ISA {

// Lane i is the sum of x[i]'s lanes.
CSI_INLINE F32 sum_each(F32 (&x)[kLanes]) {
  CSI_EACH(i, kLanes - 1) {
    // A tree in place: each result is appended, in a ring, behind the vectors still to be added.
    x[i] = pair_sums(x[2 * i % kLanes], x[(2 * i + 1) % kLanes]);
  }
  return x[kLanes - 2];
}

class BandMeans {
 public:
  explicit BandMeans(const BandArgs& args)
      : args_(args),
        pitch_(round_up(args.amplitude.kept, kLanes) + kLanes),
        rows_(static_cast<float*>(args.amplitude.scratch)),
        vectors_((args.width + kLanes - 1) / kLanes) {
    for (int i = 0; i < kLanes; ++i) last_lanes_[i] = -((vectors_ - 1) * kLanes + i < args.width);
  }

  bool run() {
    const AmplitudeArgs& input = args_.amplitude;
    const bool given = input.scaling == Scaling::kGiven;
    const auto read = power_reader(input.packets.type).packet;
    U32 largest{};
    for (int first = 0; first < input.packets.rows; first += kLanes) {
      for (int row = 0; row < kLanes; ++row) {
        const int packet = min(first + row, input.packets.rows - 1);
        const char* source = input.packets.data + packet * input.packets.row_bytes;
        if (given) {
          __builtin_memcpy(rows_ + row * pitch_, source, input.kept * sizeof(float));
        } else {
          read(input, source, rows_ + row * pitch_);
        }
      }
      for (int row = 0; row < kLanes && !given; ++row) {
        factors_[row] = inverse_gain(rows_ + row * pitch_, input.kept, largest);
      }
      write_means(args_.out + first, !given);
      if (!args_.steps) continue;
      for (int row = 0; row < kLanes; ++row) {
        packet_phase_steps(input, min(first + row, input.packets.rows - 1), rows_ + row * pitch_,
                           rows_ + kLanes * pitch_);
      }
      write_means(args_.steps + first, false);
    }
    return !any_invalid(largest);
  }

 private:
  // Powers lie between kRelativeFloor and the column count, so this many multiply within float.
  static constexpr int kFactors = 6;

  CSI_INLINE void write_means(float* out, bool of_logs) const {
    for (int band = 0; band < args_.count; ++band) {
      const float* values = rows_ + args_.first + band * args_.width;
      const F32 sums = of_logs ? log_sums(values) * kNatsPerLogUnit : plain_sums(values);
      store(out + band * args_.out_pitch, sums * (1.0f / args_.width));
    }
  }

  CSI_INLINE I32 lanes_of(int vector) const { return vector + 1 < vectors_ ? ~I32{} : last_lanes_; }

  F32 plain_sums(const float* values) const {
    F32 sums[kLanes] = {};
    for (int v = 0; v < vectors_; ++v) {
      CSI_EACH(row, kLanes)
        sums[row] += (F32)(load<I32>(values + row * pitch_ + v * kLanes) & lanes_of(v));
    }
    return sum_each(sums);
  }

  CSI_INLINE F32 log_sums(const float* power) const {
    const F32 one = splat<F32>(1.0f);
    F32 total{};
    for (int first = 0; first < vectors_; first += kFactors) {
      F32 products[kLanes];
      CSI_EACH(row, kLanes) products[row] = one;
      for (int v = first; v < min(first + kFactors, vectors_); ++v) {
        // Lanes outside the band are zeroed, and then raised to a floor of one.
        const I32 inside = lanes_of(v);
        const F32 floor = inside ? splat<F32>(kRelativeFloor) : one;
        CSI_EACH(row, kLanes) {
          const F32 kept = (F32)(load<I32>(power + row * pitch_ + v * kLanes) & inside);
          products[row] *= max(kept * factors_[row], floor);
        }
      }
      CSI_EACH(half, kLanes / 4) {
        F32 four[4];
        CSI_EACH(i, 4) four[i] = products[4 * half + i];
        log_distance<true>(four, (I32)one);
        CSI_EACH(i, 4) products[4 * half + i] = four[i];
      }
      total += sum_each(products);
    }
    return total;
  }

  const BandArgs args_;
  const ptrdiff_t pitch_;
  float* const rows_;
  const int vectors_;  // in a band
  I32 last_lanes_;
  float factors_[kLanes];
};

inline bool band_means(const BandArgs& args) { return BandMeans(args).run(); }

}  // namespace csi::CSI_ISA
