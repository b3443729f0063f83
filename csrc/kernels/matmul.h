// The matrix product behind every convolution and linear layer, in int8 and float. Inputs are
// reached through offset tables, so no layer copies its windows or patches first.
#pragma once

#include "kernels/math.h"

namespace csi::CSI_ISA {

constexpr int kPanelVectors = kPanel / kLanes;

template <class Element>
struct Arithmetic;

template <>
struct Arithmetic<int8_t> {
  using Sum = I32;
  static constexpr int kRows = kByteTileRows;

  template <bool Window, int Vectors>
  static CSI_INLINE void add_group(I32 (&sums)[kRows][Vectors],
                                   const int8_t* const (&inputs)[kRows], ptrdiff_t offset,
                                   ptrdiff_t window_pitch, const int8_t* weights,
                                   ptrdiff_t panel_pitch) {
    accumulate_quads<Window ? 3 : 4>(sums, inputs, offset, Window ? window_pitch : 4, weights,
                                     panel_pitch);
  }
};

template <>
struct Arithmetic<float> {
  using Sum = F32;
  static constexpr int kRows = kFloatTileRows;

  template <bool Window, int Vectors>
  static CSI_INLINE void add_group(F32 (&sums)[kRows][Vectors], const float* const (&inputs)[kRows],
                                   ptrdiff_t offset, ptrdiff_t window_pitch, const float* weights,
                                   ptrdiff_t panel_pitch) {
    constexpr int kSide = Window ? 3 : 4;
    _Pragma("GCC unroll 1") for (int line = 0; line < kSide; ++line) {
      CSI_EACH(k, kSide) {
        CSI_EACH(row, kRows) {
          const float input = inputs[row][offset + k];
          CSI_EACH(v, Vectors) {
            const float* panel = weights + v / kPanelVectors * panel_pitch;
            F32 sum = sums[row][v];
            multiply_add(sum, load<F32>(panel + k * kPanel + v % kPanelVectors * kLanes), input);
            sums[row][v] = sum;
          }
        }
      }
      offset += Window ? window_pitch : 4;
      weights += 4 * kPanel;
    }
  }
};

// The pixels whose sums are in registers. The last tile is filled up by repeating the last pixel.
struct Tile {
  const int32_t *inputs, *outputs;  // offsets
  int first, fresh;                 // the first pixel's number, and how many are not repeats
};

// `Finish<Vectors>(parameters, output, channel)` is called with each tile and its sums.
template <class Element, bool Window, int Panels, class Finish>
CSI_INLINE void multiply_panels(const Product& product, int panel, const Finish& finish) {
  using Math = Arithmetic<Element>;
  using Sum = typename Math::Sum;
  constexpr int kRows = Math::kRows, kVectors = Panels * kPanelVectors;
  constexpr int kGroupWeights = (Window ? kWindowGroup : kGroup) * kPanel;
  const Product p = product;
  const ptrdiff_t panel_pitch = ptrdiff_t{p.groups} * kGroupWeights;
  const Sum* bias = static_cast<const Sum*>(p.bias) + panel * kPanelVectors;
  int32_t repeated[2][kRows];
  for (int first = 0; first < p.pixels; first += kRows) {
    Tile tile{p.input_offsets + first, p.output_offsets + first, first, p.pixels - first};
    if (__builtin_expect(tile.fresh < kRows, 0)) {
      _Pragma("GCC unroll 1") for (int row = 0; row < kRows; ++row) {
        repeated[0][row] = tile.inputs[min(row, tile.fresh - 1)];
        repeated[1][row] = tile.outputs[min(row, tile.fresh - 1)];
      }
      tile.inputs = repeated[0], tile.outputs = repeated[1];
    }
    const Element* inputs[kRows];
    Sum sums[kRows][kVectors];
    CSI_EACH(row, kRows) {
      inputs[row] = static_cast<const Element*>(p.input) + tile.inputs[row];
      asm volatile("" : "+r"(bias));  // loads are free here, and register copies are not
      CSI_EACH(v, kVectors) sums[row][v] = load<Sum>(bias + v);
    }
    const Element* weights = static_cast<const Element*>(p.weights) + panel * panel_pitch;
    int group = 0;
    do {
      Math::template add_group<Window>(sums, inputs, p.group_offsets[group], p.window_pitch,
                                       weights, panel_pitch);
      weights += kGroupWeights;
    } while (++group < p.groups);
    finish(tile, sums);
  }
}

template <class Element, bool Window, template <int> class Finish, class... Parameters>
__attribute__((noinline)) void multiply_groups(const Product& product,
                                               const Parameters&... parameters) {
  int panel = 0;
  for (; panel + kTilePanels <= product.panels; panel += kTilePanels) {
    const Finish<kTilePanels * kPanelVectors> finish(parameters..., product.output, panel * kPanel);
    multiply_panels<Element, Window, kTilePanels>(product, panel, finish);
  }
  for (; kTilePanels > 1 && panel < product.panels; ++panel) {
    const Finish<kPanelVectors> finish(parameters..., product.output, panel * kPanel);
    multiply_panels<Element, Window, 1>(product, panel, finish);
  }
}

template <class Element, template <int> class Finish, class... Parameters>
void multiply(const Product& product, const Parameters&... parameters) {
  if (product.window_pitch) {
    multiply_groups<Element, true, Finish>(product, parameters...);
  } else {
    multiply_groups<Element, false, Finish>(product, parameters...);
  }
}

}  // namespace csi::CSI_ISA
