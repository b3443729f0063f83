// Packets straight to means over bands, or to moments over time, a block of packets at a time and
// all within the first-level cache.
#pragma once

#include "kernels/phase_steps.h"

namespace csi::CSI_ISA {

// A block's powers in the kept columns, and each packet's gain.
class BlockPowers {
 public:
  explicit BlockPowers(const AmplitudeArgs& args)
      : block(args), args_(args), powers_(block.spare()) {}

  void start(int first) {
    block.read(first);
    total_ = F32{};
  }

  // Takes in the kept columns from `first` to `stop`. With Steps, returns their pair products' sum.
  template <bool Steps>
  CSI_INLINE Complex add(int first, int stop) {
    const PacketBlock samples = block;
    const int32_t *const columns = args_.columns, *const partners = args_.partners;
    F32 total{}, *const powers = powers_;
    Complex sum{};
    if (Steps || samples.is_complex()) {
      for (ptrdiff_t c = first; c < stop; ++c) {
        const Complex sample = samples.sample(columns[c]);
        const F32 power = sample.power();
        total += powers[c] = power;
        if constexpr (Steps) sum += samples.pair_product(sample, power, partners[c]);
      }
    } else {
      U32 largest = largest_;
      for (int c = first; c < stop; ++c) {
        total += powers[c] = signed_square(samples.real_sample(columns[c]));
        largest = max(largest, (U32)powers[c]);
      }
      largest_ = largest;
    }
    total_ += total;
    return sum;
  }

  // Once all kept columns are in.
  void find_gains() {
    largest_ = max(largest_, (U32)total_);
    factor_ = inverse_gain(total_, args_.kept);
  }

  // With the gain removed.
  CSI_INLINE F32 operator[](int c) const {
    return max(powers_[c] * factor_, splat<F32>(kRelativeFloor));
  }

  bool all_were_valid() const { return !any_invalid(largest_); }

  const PacketBlock block;

 private:
  const AmplitudeArgs& args_;
  F32* const powers_;
  F32 total_{}, factor_{};
  U32 largest_{};
};

// A sum of logarithms is the logarithm of a product, whose exponent is kept apart.
CSI_INLINE F32 sum_of_log_amplitudes(const BlockPowers& powers, int first, int stop) {
  // Powers lie between kRelativeFloor and the column count, so this many multiply within float.
  constexpr int kFactors = 6;
  F32 product[] = {splat<F32>(1.0f)};
  I32 octaves{};
  const auto join = [&](F32 part) {
    product[0] *= part;
    octaves += ((I32)product[0] - kBitsOfOne) >> 23;
    product[0] = mantissa(product[0]);
  };
  int c = first;
  for (; c + kFactors <= stop; c += kFactors) {
    join((powers[c] * powers[c + 1]) * (powers[c + 2] * powers[c + 3]) *
         (powers[c + 4] * powers[c + 5]));
  }
  F32 rest = splat<F32>(1.0f);
  for (; c < stop; ++c) rest *= powers[c];
  join(rest);
  log_distance<true>(product, splat<I32>(kBitsOfOne));
  return (product[0] + to_float(octaves) * kLogUnits) * kNatsPerLogUnit;
}

inline void given_band_means(const BandArgs args) {
  const PacketBlock block(args.amplitude);
  for (int first = 0; first < args.amplitude.packets.rows; first += kLanes) {
    block.read(first);
    for (int band = 0, c = args.first; band < args.count; ++band) {
      F32 sum{};
      for (const int stop = c + args.width; c < stop; ++c) sum += block.real_sample(c);
      store(args.out + band * args.out_pitch + first, sum * (1.0f / args.width));
    }
  }
}

inline bool band_means(const BandArgs& given) {
  const BandArgs args = given;
  if (args.amplitude.scaling == Scaling::kGiven) return given_band_means(args), true;
  BlockPowers powers(args.amplitude);
  const int kept = args.amplitude.kept;
  Complex* const products = reinterpret_cast<Complex*>(powers.block.spare() + kept);
  const auto edge = [&](int band) { return args.first + band * args.width; };
  const float per_column = 1.0f / args.width;
  for (int first = 0; first < args.amplitude.packets.rows; first += kLanes) {
    powers.start(first);
    if (args.steps) {
      Complex sum = powers.add<true>(0, edge(0));
      for (int band = 0; band < args.count; ++band) {
        sum += products[band] = powers.add<true>(edge(band), edge(band + 1));
      }
      const PhaseReference reference(sum += powers.add<true>(edge(args.count), kept));
      for (int band = 0; band < args.count; ++band) {
        store(args.steps + band * args.out_pitch + first,
              reference.step(products[band]) * per_column);
      }
    } else {
      powers.add<false>(0, kept);
    }
    powers.find_gains();
    for (int band = 0; band < args.count; ++band) {
      store(args.out + band * args.out_pitch + first,
            sum_of_log_amplitudes(powers, edge(band), edge(band + 1)) * per_column);
    }
  }
  return powers.all_were_valid();
}

// Sums are taken from the first packet's values, which keeps the squares small. It also fills the
// last block, and so adds nothing there.
inline bool log_amplitude_moments(const AmplitudeArgs& args, float* means, float* deviations) {
  constexpr int kColumns = 4;  // at a time; the last ones may be repeats
  BlockPowers powers(args);
  const int kept = args.kept, rows = args.packets.rows;
  F32 *const sums = powers.block.spare() + kept, *const squares = sums + kept + kColumns;
  for (int c = 0; c < 2 * (kept + kColumns); ++c) sums[c] = F32{};
  for (int first = 0; first < rows; first += kLanes) {
    powers.start(first);
    powers.add<false>(0, kept);
    powers.find_gains();
    for (int c = 0; c < kept; c += kColumns) {
      F32 logs[kColumns];
      CSI_EACH(i, kColumns) logs[i] = powers[min(c + i, kept - 1)];
      log_distance<true>(logs, splat<I32>(kBitsOfOne));
      CSI_EACH(i, kColumns) {
        if (!first) means[c + i] = logs[i][0];
        const F32 offset = logs[i] - means[c + i];
        sums[c + i] += offset, squares[c + i] += offset * offset;
      }
    }
  }
  for (int c = 0; c < kept; ++c) {
    const float mean = sum_lanes(sums[c]) / rows;
    const float variance = max(sum_lanes(squares[c]) / rows - mean * mean, 0.0f);
    means[c] = args.scaling == Scaling::kCentered ? 0 : (means[c] + mean) * kNatsPerLogUnit;
    deviations[c] = __builtin_sqrtf(variance) * kNatsPerLogUnit;
  }
  return powers.all_were_valid();
}

}  // namespace csi::CSI_ISA
