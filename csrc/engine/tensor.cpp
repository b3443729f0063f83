#include "engine/tensor.h"

namespace csi {
namespace {

Tensor reserve(ArenaPlan& arena, Shape shape, Element element, int pixel_pitch, int border,
               int row_slack) {
  require(shape.planes > 0 && shape.rows > 0 && shape.columns > 0 && shape.channels > 0,
          "a stage has an empty output");
  Tensor tensor{shape, element, pixel_pitch, 0, 0, 0};
  const double row = (shape.columns + 2.0 * border) * pixel_pitch + row_slack;
  const double plane = (shape.rows + 2.0 * border) * row;
  tensor.origin = arena.reserve(plane * shape.planes * tensor.element_bytes());
  if (element == Element::kInt8) tensor.row_scales = arena.reserve(shape.rows * sizeof(float));
  tensor.has_border = border;
  tensor.row_pitch = row;
  tensor.plane_pitch = plane;
  tensor.origin += border * (tensor.row_pitch + pixel_pitch) * tensor.element_bytes();
  return tensor;
}

}  // namespace

Tensor Tensor::reserve_features(ArenaPlan& arena, Shape shape, Element element, int row_slack) {
  return reserve(arena, shape, element, 1, 1, row_slack);
}

Tensor Tensor::reserve_planes(ArenaPlan& arena, Shape shape, Element element, int row_slack) {
  return reserve(arena, shape, element, 1, 0, row_slack);
}

Tensor Tensor::reserve_channels(ArenaPlan& arena, Shape shape, Element element, int border) {
  return reserve(arena, shape, element, round_up(shape.channels, kPanel), border, 0);
}

Tensor Tensor::reserve_rows(ArenaPlan& arena, int rows) {
  return reserve(arena, {1, rows, 1, 1}, Element::kFloat, 1, 0, 0);
}

std::vector<int32_t> Tensor::pixel_offsets() const {
  return grid_offsets(rows, row_pitch, columns, pixel_pitch);
}

std::vector<float> Tensor::values(char* arena) const {
  const auto value = [&](int plane, int row, int offset) {
    if (element == Element::kFloat) return at<float>(arena, row, plane)[offset];
    if (element == Element::kInt16) return at<int16_t>(arena, row, plane)[offset] * unit;
    return (at<int8_t>(arena, row, plane)[offset] - zero_point) * row_scale(arena, row);
  };
  std::vector<float> values;
  for (int map = 0; map < planes * channels; ++map) {
    for (int row = 0; row < rows; ++row) {
      for (int column = 0; column < columns; ++column) {
        values.push_back(value(map / channels, row, column * pixel_pitch + map % channels));
      }
    }
  }
  return values;
}

std::vector<int32_t> grid_offsets(int rows, int row_step, int columns, int column_step) {
  std::vector<int32_t> offsets;
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      offsets.push_back(row * row_step + column * column_step);
    }
  }
  return offsets;
}

}  // namespace csi
