// The matrix product behind every convolution and linear layer, in int8 and float. Inputs are
// reached through offset tables, so no layer copies its windows or patches first.
#pragma once

#include "kernels/math.h"

namespace csi::CSI_ISA {

// How the inputs of a group lie. Quads each have an offset of their own, and unbounded ones meet
// weights that have 7 bits in place of kWeightSumBound.
enum class Groups { kStrips, kWindows, kQuads, kUnboundedQuads };

template <Groups Kind>
struct GroupPlace {
  static constexpr int kQuads = Kind == Groups::kWindows ? 3 : 4;
  static constexpr bool kListed = Kind != Groups::kStrips && Kind != Groups::kWindows;

  CSI_INLINE GroupPlace(const int32_t* offsets, int group, ptrdiff_t window_pitch)
      : list(offsets + (kListed ? 4 : 1) * group),
        offset(*list),
        pitch(Kind == Groups::kWindows ? window_pitch : 4) {}

  CSI_INLINE ptrdiff_t operator()(int quad) const {
    return kListed ? list[quad] : offset + quad * pitch;
  }

  const int32_t* list;
  ptrdiff_t offset, pitch;
};

template <class Element>
struct Arithmetic;

template <>
struct Arithmetic<int8_t> {
  using Sum = I32;
  static constexpr int kRows = kByteTileRows;

  template <Groups Kind, int Rows, int Vectors>
  static CSI_INLINE void add_group(I32 (&sums)[Rows][Vectors], const int8_t* const (&inputs)[Rows],
                                   GroupPlace<Kind> place, const int8_t* weights,
                                   ptrdiff_t panel_pitch) {
    constexpr int kQuads = GroupPlace<Kind>::kQuads;
    constexpr int kAtOnce = Kind == Groups::kUnboundedQuads ? kUnboundedQuads : kQuads;
    CSI_EACH(part, kQuads / kAtOnce) {
      accumulate_quads<kAtOnce>(sums, inputs, place, weights, panel_pitch);
      place.list += kAtOnce, weights += kAtOnce * 4 * kPanel;
    }
  }
};

template <>
struct Arithmetic<float> {
  using Sum = F32;
  static constexpr int kRows = kFloatTileRows;

  template <Groups Kind, int Rows, int Vectors>
  static CSI_INLINE void add_group(F32 (&sums)[Rows][Vectors], const float* const (&inputs)[Rows],
                                   const GroupPlace<Kind> place, const float* weights,
                                   ptrdiff_t panel_pitch) {
    constexpr int kSide = GroupPlace<Kind>::kQuads;
    _Pragma("GCC unroll 1") for (int line = 0; line < kSide; ++line) {
      const ptrdiff_t offset = place(line);
      CSI_EACH(k, kSide) {
        CSI_EACH(row, Rows) {
          const float input = inputs[row][offset + k];
          CSI_EACH(v, Vectors) {
            const float* panel = weights + v / kPanelVectors * panel_pitch;
            F32 sum = sums[row][v];
            multiply_add(sum, load<F32>(panel + k * kPanel + v % kPanelVectors * kLanes), input);
            sums[row][v] = sum;
          }
        }
      }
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
template <class Element, Groups Kind, int Rows, int Panels, class Finish>
CSI_INLINE void multiply_panels(const Product& product, int panel, const Finish& finish) {
  using Math = Arithmetic<Element>;
  using Sum = typename Math::Sum;
  constexpr int kRows = Rows, kVectors = Panels * kPanelVectors;
  constexpr int kGroupWeights = (Kind == Groups::kWindows ? kWindowGroup : kGroup) * kPanel;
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
      Math::add_group(sums, inputs, GroupPlace<Kind>(p.group_offsets, group, p.window_pitch),
                      weights, panel_pitch);
      weights += kGroupWeights;
    } while (++group < p.groups);
    finish(tile, sums);
  }
}

template <class Element, Groups Kind, template <int> class Finish,
          int Rows = Arithmetic<Element>::kRows, class... Parameters>
__attribute__((noinline)) void multiply_groups(const Product& product,
                                               const Parameters&... parameters) {
  int panel = 0;
  for (; panel + kTilePanels <= product.panels; panel += kTilePanels) {
    const Finish<kTilePanels * kPanelVectors> finish(parameters..., product.output, panel * kPanel);
    multiply_panels<Element, Kind, Rows, kTilePanels>(product, panel, finish);
  }
  for (; kTilePanels > 1 && panel < product.panels; ++panel) {
    const Finish<kPanelVectors> finish(parameters..., product.output, panel * kPanel);
    multiply_panels<Element, Kind, Rows, 1>(product, panel, finish);
  }
}

template <class Element, template <int> class Finish, class... Parameters>
void multiply(const Product& product, const Parameters&... parameters) {
  if (product.window_pitch) {
    multiply_groups<Element, Groups::kWindows, Finish>(product, parameters...);
  } else {
    multiply_groups<Element, Groups::kStrips, Finish>(product, parameters...);
  }
}

}  // namespace csi::CSI_ISA
