// A vector's worth of packets, turned so that each lane holds one packet. Sums over subcarriers
// then need no masks and no horizontal additions, whatever columns are kept.
#pragma once

#include "kernels/power.h"

namespace csi::CSI_ISA {

class PacketBlock {
 public:
  explicit PacketBlock(const AmplitudeArgs& args)
      : packets_(args.packets), parts_(static_cast<F32*>(args.scratch)) {
    parts_[2 * packets_.columns] = parts_[2 * packets_.columns + 1] = F32{};  // of no partner
  }

  // The rest of the scratch memory: three vectors for each kept column.
  F32* spare() const { return parts_ + 2 * (packets_.columns + kLanes); }

  bool is_complex() const {
    return packets_.type != SampleType::kFloat32 && packets_.type != SampleType::kFloat64;
  }

  // Lanes past the last packet hold the very first.
  void read(int first) const {
    switch (packets_.type) {
      case SampleType::kInt16Pairs:
        return read_words<uint32_t>(first, packets_.columns);
      case SampleType::kComplex64:
      case SampleType::kFloat32:
        return read_words<float>(first, packets_.columns << is_complex());
      default:
        return read_words<double>(first, packets_.columns << is_complex());
    }
  }

  CSI_INLINE F32 real_sample(ptrdiff_t column) const { return parts_[column]; }
  CSI_INLINE Complex sample(ptrdiff_t column) const {
    return {parts_[2 * column], parts_[2 * column + 1]};
  }

  // The partner times the sample's conjugate, over the sum of their powers.
  CSI_INLINE Complex pair_product(Complex a, F32 power, int partner) const {
    const Complex b = sample(partner);
    const F32 weight = 1.0f / (b.real * b.real + 1e-30f + b.imaginary * b.imaginary + power);
    return {(b.real * a.real + b.imaginary * a.imaginary) * weight,
            (b.imaginary * a.real - b.real * a.imaginary) * weight};
  }

 private:
  // A Word is a float, a double, or two int16 in a uint32_t.
  template <class Word>
  void read_words(int first, int words) const {
    const char* rows[kLanes];
    Word padded[kLanes][kLanes];
    for (int i = 0; i < kLanes; ++i) {
      rows[i] = packets_.data + (first + i < packets_.rows ? first + i : 0) * packets_.row_bytes;
      if (words >= kLanes) continue;
      __builtin_memset(padded[i], 0, sizeof padded[i]);
      __builtin_memcpy(padded[i], rows[i], words * sizeof(Word));
      rows[i] = reinterpret_cast<const char*>(padded[i]);
    }
    F32* const parts = parts_;
    for (int next = 0; next < words; next += kLanes) {
      const ptrdiff_t at = max(min(next, words - kLanes), 0);  // the last tile overlaps
      F32 tile[kLanes];
      CSI_EACH(i, kLanes) {
        const char* source = rows[i] + at * sizeof(Word);
        tile[i] = sizeof(Word) == sizeof(double) ? load_doubles(source) : load<F32>(source);
      }
      transpose_tile(tile);
      CSI_EACH(i, kLanes) {
        if constexpr (Word(0.5) == 0) {
          const Complex sample = widen_pairs((U32)tile[i]);
          parts[2 * (at + i)] = sample.real, parts[2 * (at + i) + 1] = sample.imaginary;
        } else {
          parts[at + i] = tile[i];
        }
      }
    }
  }

  const Packets packets_;
  F32* const parts_;  // by wire column; a complex sample has its real and then its imaginary part
};

}  // namespace csi::CSI_ISA
