// What becomes of a tile of sums while it is still in registers.
#pragma once

#include "kernels/matmul.h"

namespace csi::CSI_ISA {

template <int Vectors>
class RequantizeGelu {
 public:
  RequantizeGelu(const FixedGelu& gelu, const Scatter& out, int channel)
      : headroom_(gelu.headroom),
        output_multiplier_(splat<I16>(gelu.output_multiplier)),
        zero_point_(splat<I16>(gelu.zero_point)),
        out_(static_cast<int8_t*>(out.data) + channel),
        offsets_(out.pixel_offsets) {
    const auto multipliers = [&](int v) {
      return load<I32>(gelu.multipliers + channel + v % Vectors * kLanes);
    };
    for (int v = 0; v < Vectors; ++v) shifts_[v] = load<I32>(gelu.shifts + channel + v * kLanes);
    for (int pair = 0; pair < kPairs; ++pair) {
      multipliers_[pair] = narrow(multipliers(2 * pair), multipliers(2 * pair + 1));
    }
  }

  // Four vectors of sums make one vector of bytes, which spans one or more pixels.
  template <int Rows>
  CSI_INLINE void operator()(const I32 (&sums)[Rows][Vectors], int first, int fresh) const {
    constexpr int kPixels = 4 / Vectors, kPixelBytes = Vectors * kLanes,
                  kHalves = Rows * Vectors / 2;
    const auto shifted = [&](int v) {
      return sums[v / Vectors][v % Vectors] >> shifts_[v % Vectors];
    };
    I16 x[kHalves];
    CSI_EACH(i, kHalves) x[i] = narrow(shifted(2 * i), shifted(2 * i + 1));
    CSI_EACH(i, kHalves) x[i] = multiply_q15(x[i], multipliers_[i % kPairs]);
    gelu(x, headroom_);
    CSI_EACH(i, kHalves) x[i] = multiply_q15(x[i], output_multiplier_) + zero_point_;
    I8 bytes[kHalves / 2];
    CSI_EACH(i, kHalves / 2) bytes[i] = restore_order(narrow(x[2 * i], x[2 * i + 1]));
    CSI_EACH(row, Rows) {
      const I8 source = bytes[row / kPixels];
      __builtin_memcpy(out_ + offsets_[first + min(row, fresh - 1)],
                       reinterpret_cast<const char*>(&source) + row % kPixels * kPixelBytes,
                       kPixelBytes);
    }
  }

 private:
  static constexpr int kPairs = (Vectors + 1) / 2;

  I32 shifts_[Vectors];
  I16 multipliers_[kPairs];
  const int headroom_;
  const I16 output_multiplier_, zero_point_;
  int8_t* const out_;
  const int32_t* const offsets_;
};

template <int Vectors>
class FloatGelu {
 public:
  FloatGelu(const Scatter& out, int channel)
      : out_(static_cast<float*>(out.data) + channel), offsets_(out.pixel_offsets) {}

  template <int Rows>
  CSI_INLINE void operator()(const F32 (&sums)[Rows][Vectors], int first, int fresh) const {
    CSI_EACH(batch, Rows * Vectors / 4) {
      F32 x[4];
      CSI_EACH(i, 4) x[i] = sums[(4 * batch + i) / Vectors][i % Vectors];
      gelu(x);
      CSI_EACH(i, 4) {
        const int row = min((4 * batch + i) / Vectors, fresh - 1);
        store(out_ + offsets_[first + row] + i % Vectors * kLanes, x[i]);
      }
    }
  }

 private:
  float* const out_;
  const int32_t* const offsets_;
};

template <int Vectors>
class Accumulate {
 public:
  Accumulate(const Accumulation& how, const Scatter& out, int channel)
      : how_(how), out_(out), channel_(channel) {}

  template <class Sum, int Rows>
  CSI_INLINE void operator()(const Sum (&sums)[Rows][Vectors], int first, int fresh) const {
    CSI_EACH(row, Rows) {
      if (row >= fresh) return;
      const ptrdiff_t offset = out_.pixel_offsets[first + row] + channel_;
      const float gain = how_.gains[(first + row) * how_.gain_step];
      CSI_EACH(v, Vectors) {
        const F32 start = how_.start ? load<F32>(how_.start + offset + v * kLanes) : F32{};
        store(static_cast<float*>(out_.data) + offset + v * kLanes,
              start + gain * value(sums[row][v], v));
      }
    }
  }

 private:
  CSI_INLINE F32 value(F32 sum, int) const { return sum; }
  CSI_INLINE F32 value(I32 sum, int v) const {
    return to_float(sum) * load<F32>(how_.scales + channel_ + v * kLanes);
  }

  const Accumulation how_;
  const Scatter out_;
  const int channel_;
};

}  // namespace csi::CSI_ISA
