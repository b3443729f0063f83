#include "engine/tensor.h"

namespace csi {
namespace {

Tensor reserve(ArenaPlan& arena, Shape shape, std::optional<Quantization> quantization,
               int pixel_pitch, int border, int row_slack) {
  require(shape.planes > 0 && shape.rows > 0 && shape.columns > 0 && shape.channels > 0,
          "a stage has an empty output");
  Tensor tensor{shape, quantization, pixel_pitch, 0, 0, 0};
  const double row = (shape.columns + 2.0 * border) * pixel_pitch + row_slack;
  const double plane = (shape.rows + 2.0 * border) * row;
  tensor.origin = arena.reserve(plane * shape.planes * tensor.element_bytes(), tensor.zero_byte());
  tensor.row_pitch = row;
  tensor.plane_pitch = plane;
  tensor.origin += border * (tensor.row_pitch + pixel_pitch) * tensor.element_bytes();
  return tensor;
}

}  // namespace

Tensor Tensor::reserve_features(ArenaPlan& arena, Shape shape,
                                std::optional<Quantization> quantization, int row_slack) {
  return reserve(arena, shape, quantization, 1, 1, row_slack);
}

Tensor Tensor::reserve_channels(ArenaPlan& arena, Shape shape,
                                std::optional<Quantization> quantization, int border) {
  return reserve(arena, shape, quantization, round_up(shape.channels, kPanel), border, 0);
}

Tensor Tensor::reserve_rows(ArenaPlan& arena, int rows) {
  return reserve(arena, {1, rows, 1, 1}, std::nullopt, 1, 0, 0);
}

std::vector<int32_t> Tensor::pixel_offsets() const {
  return grid_offsets(rows, row_pitch, columns, pixel_pitch);
}

std::vector<float> Tensor::values(char* arena) const {
  std::vector<float> values;
  const std::vector<int32_t> offsets = pixel_offsets();
  for (int plane = 0; plane < planes; ++plane) {
    const int8_t* bytes = at<int8_t>(arena, 0, plane);
    for (int channel = 0; channel < channels; ++channel) {
      for (const int32_t offset : offsets) {
        values.push_back(quantization
                             ? (bytes[offset + channel] - zero_byte()) * quantization->scale
                             : at<float>(arena, 0, plane)[offset + channel]);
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
