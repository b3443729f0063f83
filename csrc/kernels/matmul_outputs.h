// What becomes of a tile of sums while it is still in registers.
#pragma once

#include "kernels/matmul.h"

namespace csi::CSI_ISA {

template <int Vectors>
class FixedPointGelu {
 public:
  FixedPointGelu(const FixedGelu& gelu, void* out, int channel)
      : headroom_(gelu.headroom), out_(static_cast<int16_t*>(out) + channel) {
    const auto multipliers = [&](int v) {
      return load<I32>(gelu.multipliers + channel + v % Vectors * kLanes);
    };
    CSI_EACH(v, Vectors) shifts_[v] = load<I32>(gelu.shifts + channel + v * kLanes);
    CSI_EACH(i, kPairs) multipliers_[i] = narrow(multipliers(2 * i), multipliers(2 * i + 1));
  }

  // Two vectors of sums make one of int16, which spans two pixels where a pixel has one vector.
  template <int Rows>
  CSI_INLINE void operator()(const Tile& tile, const I32 (&sums)[Rows][Vectors]) const {
    constexpr int kCount = Rows * Vectors / 2, kPieces = Vectors == 1 ? 2 : 1;
    const auto shifted = [&](int v) {
      return sums[v / Vectors][v % Vectors] >> shifts_[v % Vectors];
    };
    I16 x[kCount];
    CSI_EACH(i, kCount) x[i] = pack(shifted(2 * i), shifted(2 * i + 1));
    CSI_EACH(i, kCount) x[i] = multiply_q15(x[i], multipliers_[i % kPairs]);
    gelu(x, headroom_);
    int16_t* pixels[Rows];  // read before the stores, which might change them for all GCC knows
    CSI_EACH(row, Rows) pixels[row] = out_ + tile.outputs[row];
    CSI_EACH(i, kCount) {
      const I16 value = x[i];
      CSI_EACH(piece, kPieces) {
        const int v = 2 * i + piece;
        int16_t* out = pixels[v / Vectors] + v % Vectors * kLanes;
        __builtin_memcpy(out, reinterpret_cast<const char*>(&value) + piece * kBytes / 2,
                         kBytes / kPieces);
      }
    }
  }

 private:
  static constexpr int kPairs = (Vectors + 1) / 2;

  I32 shifts_[Vectors];
  I16 multipliers_[kPairs];
  const int headroom_;
  int16_t* const out_;
};

template <int Vectors>
class FloatGelu {
 public:
  FloatGelu(void* out, int channel) : out_(static_cast<float*>(out) + channel) {}

  template <int Rows>
  CSI_INLINE void operator()(const Tile& tile, const F32 (&sums)[Rows][Vectors]) const {
    CSI_EACH(batch, Rows * Vectors / 4) {
      F32 x[4];
      CSI_EACH(i, 4) x[i] = sums[(4 * batch + i) / Vectors][i % Vectors];
      gelu(x);
      CSI_EACH(i, 4) {
        store(out_ + tile.outputs[(4 * batch + i) / Vectors] + i % Vectors * kLanes, x[i]);
      }
    }
  }

 private:
  float* const out_;
};

template <int Vectors>
class Accumulate {
 public:
  Accumulate(const Accumulation& how, void* out, int channel)
      : how_(how), out_(static_cast<float*>(out)), channel_(channel) {}

  // This is arithmetic and not a branch, because around a branch the compiler would round the rows
  // of one tile differently.
  template <class Sum, int Rows>
  CSI_INLINE void operator()(const Tile& tile, const Sum (&sums)[Rows][Vectors]) const {
    CSI_EACH(row, Rows) {
      if (row >= tile.fresh) return;
      const ptrdiff_t offset = tile.outputs[row] + channel_;
      const float* start = how_.start + offset * how_.start_step;
      const float gain = how_.gains[(tile.first + row) * how_.gain_step];
      CSI_EACH(v, Vectors) {
        store(out_ + offset + v * kLanes,
              load<F32>(start + v * kLanes) + gain * value(sums[row][v], v));
      }
    }
  }

 private:
  CSI_INLINE F32 value(F32 sum, int) const { return sum; }
  CSI_INLINE F32 value(I32 sum, int v) const {
    return to_float(sum) * load<F32>(how_.scales + channel_ + v * kLanes);
  }

  const Accumulation how_;
  float* const out_;
  const int channel_;
};

}  // namespace csi::CSI_ISA
