// The matrix product of the general stages: tiles of pixels, or one pixel at a time.
#pragma once

#include "kernels/blocks.h"
#include "kernels/matmul.h"

namespace csi::CSI_ISA {

CSI_INLINE F32 value_of(F32 sum, const Matrix&, int) { return sum; }
CSI_INLINE F32 value_of(I32 sum, const Matrix& matrix, int channel) {
  return to_float(sum) * load<F32>(matrix.scales + channel) + load<F32>(matrix.shifts + channel);
}

// A whole tile with no activation but limits is finished in registers, and any other as a block.
template <int Vectors>
class FinishTile {
 public:
  FinishTile(const LayerProduct& product, const Output& output, int first, void*, int channel)
      : product_(product),
        output_(output),
        first_(first),
        channel_(channel),
        in_registers_(output.activation == Activation::kClamp &&
                      channel + kWidth <= output.channels &&
                      (!output.addend.data || output.addend.step == 1)) {}

  template <class Sum, int Rows>
  CSI_INLINE void operator()(const Tile& tile, const Sum (&sums)[Rows][Vectors]) const {
    const int first = first_ + tile.first;
    F32 x[Rows][Vectors];
    CSI_EACH(v, Vectors) {
      CSI_EACH(row, Rows)
        x[row][v] = value_of(sums[row][v], product_.matrix, channel_ + v * kLanes);
    }
    if (product_.gains) {
      CSI_EACH(row, Rows) {
        const float gain = product_.gains[first + min(row, tile.fresh - 1)];
        CSI_EACH(v, Vectors) x[row][v] *= gain;
      }
    }
    if (!in_registers_ || tile.fresh < Rows)
      return finish_as_block(first, min(tile.fresh, Rows), x);
    if (const Operand& addend = output_.addend; addend.data) {
      CSI_EACH(row, Rows) {
        const float* source = static_cast<const float*>(addend.data) + addend.offsets[first + row];
        CSI_EACH(v, Vectors) x[row][v] += load<F32>(source + channel_ + v * kLanes);
      }
    }
    const Target *target = output_.targets, *const stop = target + output_.target_count;
    do {
      if (target->is_int8) {
        target->is_plain ? write<BytePanels<true>>(*target, first, x)
                         : write<BytePanels<false>>(*target, first, x);
      } else {
        target->is_plain ? write<FloatPanels<true>>(*target, first, x)
                         : write<FloatPanels<false>>(*target, first, x);
      }
    } while (++target < stop);
  }

 private:
  static constexpr int kWidth = Vectors * kLanes;

  template <class Panels, int Rows>
  CSI_INLINE void write(const Target& target, int first, F32 (&x)[Rows][Vectors]) const {
    // Without this, the compiler hoists the work that both kinds of target share out of their loop.
    asm volatile("" ::: "memory");
    const Panels panels(output_, target);
    auto* const data = static_cast<typename Panels::Stored*>(target.data) + channel_;
    const int32_t* const offsets = target.offsets + first;
    CSI_EACH(row, Rows) {
      auto* const out = data + offsets[row];
      CSI_EACH(panel, kWidth / kPanel) {
        panels.write(x[row] + panel * kPanelVectors, out + panel * kPanel);
      }
    }
  }

  template <int Rows>
  CSI_INLINE void finish_as_block(int first, int pixels, const F32 (&x)[Rows][Vectors]) const {
    alignas(kBytes) float values[(Rows + Rows % 2) * kWidth];  // for kTogether vectors at a time
    CSI_EACH(row, Rows) {
      CSI_EACH(v, Vectors) store(values + row * kWidth + v * kLanes, x[row][v]);
    }
    finish_block(output_, {first, pixels, channel_, min(output_.channels - channel_, kWidth)},
                 values);
  }

  const LayerProduct& product_;
  const Output& output_;
  const int first_, channel_;
  const bool in_registers_;
};

template <class Element, Groups Kind, int Panels>
CSI_INLINE void multiply_row_panels(const Matrix& matrix, const Element* input, int panel,
                                    float* out) {
  using Sum = typename Arithmetic<Element>::Sum;
  const ptrdiff_t panel_pitch = ptrdiff_t{matrix.groups} * kGroup * kPanel;
  const Element* weights = static_cast<const Element*>(matrix.weights) + panel * panel_pitch;
  const Element* const inputs[] = {input};
  const Sum* first_sums = static_cast<const Sum*>(matrix.first_sums) + panel * kPanelVectors;
  Sum sums[Panels][1][kPanelVectors];
  CSI_EACH(i, Panels) {
    CSI_EACH(v, kPanelVectors) sums[i][0][v] = load<Sum>(first_sums + i * kPanelVectors + v);
  }
  for (int group = 0; group < matrix.groups; ++group, weights += kGroup * kPanel) {
    const GroupPlace<Kind> place(matrix.quads, group, 0);
    CSI_EACH(i, Panels) {
      Arithmetic<Element>::add_group(sums[i], inputs, place, weights + i * panel_pitch, 0);
    }
  }
  CSI_EACH(i, Panels) {
    CSI_EACH(v, kPanelVectors) {
      const int at = i * kPanel + v * kLanes;
      store(out + at, value_of(sums[i][0][v], matrix, panel * kPanel + at));
    }
  }
}

// One pixel's values for `panels` panels from `first` on. Such a product waits for its weights,
// and going `backwards` every other time finds the last ones still in the cache.
template <class Element, int AtOnce = 8 / kPanelVectors>  // eight sums hide their latency
__attribute__((noinline)) void multiply_row(const Matrix& matrix, const void* input, int first,
                                            int panels, bool backwards, float* out) {
  const auto* row = static_cast<const Element*>(input);
  const int whole = panels / AtOnce * AtOnce;
  for (int done = 0; done < whole; done += AtOnce) {
    const int at = backwards ? whole - AtOnce - done : done;
    multiply_row_panels<Element, Groups::kQuads, AtOnce>(matrix, row, first + at,
                                                         out + at * kPanel);
  }
  if constexpr (AtOnce > 1) {
    if (whole == panels) return;
    multiply_row<Element, AtOnce / 2>(matrix, input, first + whole, panels - whole, false,
                                      out + whole * kPanel);
  }
}

template <class Element>
CSI_INLINE void multiply_pixel(const LayerProduct& product, const Output& output, int pixel) {
  alignas(kBytes) float values[kWidestBlock];
  const Element* input = static_cast<const Element*>(product.input) + product.offsets[pixel];
  each_block_of(pixel, pixel + 1, output.channels, 1, [&](const Block& block) {
    multiply_row<Element>(product.matrix, input, block.channel / kPanel, block.pitch() / kPanel,
                          false, values);
    finish_block(output, block, values);
  });
}

template <class Element, Groups Kind, int Rows = Arithmetic<Element>::kRows>
CSI_INLINE void multiply_pixels(const LayerProduct& product, const Output& output, int first,
                                int stop) {
  const Matrix& matrix = product.matrix;
  const int32_t* offsets = product.offsets + first;
  const Product tiles{{product.input, offsets, nullptr, offsets, stop - first},
                      matrix.quads,
                      matrix.groups,
                      0,
                      matrix.weights,
                      matrix.panels,
                      matrix.first_sums};
  if (first < stop) multiply_groups<Element, Kind, FinishTile, Rows>(tiles, product, output, first);
}

inline void layer_product(const LayerProduct& product, const Output& output, int first, int stop) {
  const Matrix& matrix = product.matrix;
  if (stop - first == 1 && matrix.bounded && !product.gains) {
    return matrix.is_int8 ? multiply_pixel<int8_t>(product, output, first)
                          : multiply_pixel<float>(product, output, first);
  }
  if (!matrix.is_int8) return multiply_pixels<float, Groups::kQuads>(product, output, first, stop);
  if constexpr (kUnboundedQuads < 4) {
    if (!matrix.bounded)
      return multiply_pixels<int8_t, Groups::kUnboundedQuads>(product, output, first, stop);
  }
  // Small windows have few pixels, and a tall tile would be mostly repeats at their end.
  if constexpr (constexpr int kHalf = kByteTileRows / 2; kHalf > 2) {
    if (const int rest = (stop - first) % kByteTileRows; rest <= kHalf) {
      multiply_pixels<int8_t, Groups::kQuads, kHalf>(product, output, stop - rest, stop);
      stop -= rest;
    }
  }
  multiply_pixels<int8_t, Groups::kQuads>(product, output, first, stop);
}

}  // namespace csi::CSI_ISA
