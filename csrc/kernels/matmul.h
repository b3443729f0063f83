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

// `Finish<Vectors>(parameters, channel)` is called with each tile's sums and pixel numbers. The
// last tile repeats the last pixel; `fresh` counts its pixels that are not repeats.
template <class Element, bool Window, int Panels, class Finish>
CSI_INLINE void multiply_panels(const Product& product, int panel, const Finish& finish) {
  using Math = Arithmetic<Element>;
  using Sum = typename Math::Sum;
  constexpr int kRows = Math::kRows, kVectors = Panels * kPanelVectors;
  constexpr int kGroupWeights = (Window ? kWindowGroup : kGroup) * kPanel;
  const Product p = product;
  const ptrdiff_t panel_pitch = ptrdiff_t{p.groups} * kGroupWeights;
  const Sum* bias = static_cast<const Sum*>(p.bias) + panel * kPanelVectors;
  for (int first = 0; first < p.pixels; first += kRows) {
    const Element* inputs[kRows];
    Sum sums[kRows][kVectors];
    CSI_EACH(row, kRows) {
      inputs[row] =
          static_cast<const Element*>(p.input) + p.pixel_offsets[min(first + row, p.pixels - 1)];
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
    finish(sums, first, p.pixels - first);
  }
}

template <class Element, bool Window, template <int> class Finish, class... Parameters>
__attribute__((noinline)) void multiply_groups(const Product& product,
                                               const Parameters&... parameters) {
  int panel = 0;
  for (; panel + kTilePanels <= product.panels; panel += kTilePanels) {
    const Finish<kTilePanels * kPanelVectors> finish(parameters..., panel * kPanel);
    multiply_panels<Element, Window, kTilePanels>(product, panel, finish);
  }
  for (; kTilePanels > 1 && panel < product.panels; ++panel) {
    const Finish<kPanelVectors> finish(parameters..., panel * kPanel);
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
