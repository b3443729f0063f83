// A Linear on every token of a float map, which it quantises first if `name`.input says how.
#pragma once

#include "engine/linear.h"
#include "engine/stage.h"

namespace csi {

class TokenLinear {
 public:
  TokenLinear(const StageSpec& spec, const std::string& name, Pipeline& pipeline, Shape shape)
      : pitch_(round_up(shape.channels, kPanel)),
        columns_(shape.columns),
        kernels_(pipeline.kernels),
        grid_(spec.quantization(name + ".input")),
        linear_(kernels_, spec, name, grid_, {{0}, shape.channels}) {
    const double values = double(shape.rows) * columns_ * pitch_;
    inputs_ = pipeline.arena.reserve_each(pipeline.threads, values * sizeof(float));
    quantized_ = pipeline.arena.reserve_each(pipeline.threads, values);
    offsets_ = grid_offsets(shape.rows * columns_, pitch_, 1, 0);
  }

  int outputs() const { return linear_.outputs(); }

  // Where a thread puts its rows of tokens before run().
  float* input(const Call& call, int part) const { return call.at<float>(inputs_[part]); }

  // `offsets` has an entry for every token of the map.
  void run(const Call& call, int part, int first_row, int stop_row, float* out,
           const std::vector<int32_t>& offsets, const float* start) const {
    const int tokens = (stop_row - first_row) * columns_;
    Pixels pixels{input(call, part), offsets_.data(), out, &offsets[first_row * columns_], tokens};
    if (grid_) {
      int8_t* bytes = call.at<int8_t>(quantized_[part]);
      kernels_.quantize(input(call, part), tokens * pitch_, *grid_, bytes);
      pixels.input = bytes;
    }
    linear_.accumulate(pixels, start);
  }

 private:
  const int pitch_, columns_;
  const Kernels& kernels_;
  const std::optional<Quantization> grid_;
  const Linear linear_;
  std::vector<int32_t> offsets_;
  std::vector<size_t> inputs_, quantized_;
};

}  // namespace csi
