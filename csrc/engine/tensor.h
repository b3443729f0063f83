// Where a stage's output lies in the arena, and how it is laid out.
#pragma once

#include <optional>
#include <vector>

#include "engine/memory.h"

namespace csi {

// (planes, rows, columns, channels). Features have a plane per receiver and one channel; all later
// tensors have one plane, with the channels padded to kPanel.
struct Shape {
  int planes, rows, columns, channels;
};

struct Tensor : Shape {
  Element element;
  int pixel_pitch, row_pitch, plane_pitch;  // in elements
  size_t origin;                            // in bytes, of the first real element
  float unit = 0;                           // int16: value = unit * stored
  int zero_point = 0;                       // int8: value = row_scale * (stored - zero_point)
  size_t row_scales = 0;
  bool has_border = false;

  // Each plane inside a border of zeros, one pixel wide. `row_slack` more zeros follow each row.
  static Tensor reserve_features(ArenaPlan& arena, Shape shape, Element element, int row_slack);
  // The same without the border.
  static Tensor reserve_planes(ArenaPlan& arena, Shape shape, Element element, int row_slack);
  static Tensor reserve_channels(ArenaPlan& arena, Shape shape, Element element, int border = 0);
  // One float a row.
  static Tensor reserve_rows(ArenaPlan& arena, int rows);

  bool is_features() const { return has_border && pixel_pitch == 1; }
  int row_slack() const { return row_pitch - columns - 2; }  // of features
  int element_bytes() const { return int(element); }
  float& row_scale(char* arena, int row) const {
    return reinterpret_cast<float*>(arena + row_scales)[row];
  }
  int pixels() const { return rows * columns; }

  template <class T = char>
  T* at(char* arena, int row = 0, int plane = 0) const {
    const ptrdiff_t elements = ptrdiff_t{plane} * plane_pitch + ptrdiff_t{row} * row_pitch;
    return reinterpret_cast<T*>(arena + origin + elements * element_bytes());
  }

  // The offset of every pixel, row by row.
  std::vector<int32_t> pixel_offsets() const;

  // As floats, in the order (planes x channels, rows, columns).
  std::vector<float> values(char* arena) const;
};

// The offsets row * row_step + column * column_step, row by row.
std::vector<int32_t> grid_offsets(int rows, int row_step, int columns, int column_step);

}  // namespace csi
