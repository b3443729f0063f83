// A general stage's `weight` (outputs, 1, inputs) and `bias`, packed for the matrix kernel.
// With an int8 input the weights are int8, in steps of `weight_scale` (outputs).
#pragma once

#include "engine/linear.h"

namespace csi {

class StoredMatrix {
 public:
  // `quads` has the offset of each four inputs, and fills whole groups.
  StoredMatrix(const Kernels& kernels, const StageSpec& spec, int outputs,
               std::vector<int32_t> quads, std::optional<Quantization> input)
      : quads_(std::move(quads)), bias_(spec.floats("bias", {outputs}, kPanel)) {
    require(quads_.size() % 4 == 0 && quads_.size() <= StageSpec::kLargestSize / 4,
            "its quads do not fill whole groups");
    const int inputs = 4 * quads_.size();
    const Array& weights = spec.array("weight", input.has_value(), {outputs, 1, inputs});
    if (!input) {
      float_weights_ = pack<float>(weights, inputs, 1);
      return;
    }
    int8_weights_ = pack<int8_t>(weights, inputs, kernels.weight_step);
    scales_ = spec.floats("weight_scale", {outputs}, kPanel);
    first_sums_.resize(scales_.size());
    for (int output = 0; output < outputs; ++output) {
      WeightSums sums;
      add_checked(static_cast<const int8_t*>(weights.data) + size_t(output) * inputs, inputs, sums);
      require(sums.positive + sums.negative < INT32_MAX / kTopActivation,
              "its int8 weights could overflow 32-bit sums");
      first_sums_[output] = input->zero_point * (sums.negative - sums.positive);
      scales_[output] *= input->scale;
    }
  }

  // Of int8 weights: its values become value * factor + shift.
  void rescale(float factor, float shift) {
    for (float& scale : scales_) scale *= factor;
    for (float& bias : bias_) bias = bias * factor + shift;
  }

  Matrix matrix() const {
    const bool is_int8 = !int8_weights_.empty();
    return {is_int8,
            true,
            quads_.data(),
            int(quads_.size() / 4),
            int(bias_.size() / kPanel),
            is_int8 ? static_cast<const void*>(int8_weights_.data()) : float_weights_.data(),
            is_int8 ? static_cast<const void*>(first_sums_.data()) : bias_.data(),
            scales_.data(),
            bias_.data()};
  }

 private:
  const std::vector<int32_t> quads_;
  Aligned<float> bias_, scales_, float_weights_;
  Aligned<int8_t> int8_weights_;
  Aligned<int32_t> first_sums_;
};

// Of `inputs` contiguous inputs.
inline std::vector<int32_t> contiguous_quads(int inputs) {
  return grid_offsets(round_up(inputs, kGroup) / 4, 4, 1, 0);
}

}  // namespace csi
