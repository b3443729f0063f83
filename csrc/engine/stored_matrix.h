// A general stage's `weight` (outputs, 1, inputs) and `bias`, packed for the matrix kernel.
// With an int8 input the weights are int8, in steps of `weight_scale` (outputs).
#pragma once

#include "engine/linear.h"
#include "engine/stage.h"

namespace csi {

class StoredMatrix {
 public:
  // `quads` has the offset of each four inputs, and fills whole groups.
  StoredMatrix(const StageSpec& spec, Pipeline& pipeline, int outputs, std::vector<int32_t> quads,
               std::optional<Quantization> input)
      : quads_(std::move(quads)), bias_(spec.floats("bias", {outputs}, kPanel)) {
    require(quads_.size() % 4 == 0 && quads_.size() <= StageSpec::kLargestSize / 4,
            "its quads do not fill whole groups");
    const int inputs = 4 * quads_.size();
    const Array& weights = spec.array("weight", input.has_value(), {outputs, 1, inputs});
    weights_ = input ? pack_once<int8_t>(weights, pipeline.kernels.weight_step, pipeline)
                     : pack_once<float>(weights, 1, pipeline);
    if (!input) return;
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
    const bool is_int8 = !scales_.empty();
    return {is_int8,
            true,
            quads_.data(),
            int(quads_.size() / 4),
            int(bias_.size() / kPanel),
            weights_.get(),
            is_int8 ? static_cast<const void*>(first_sums_.data()) : bias_.data(),
            scales_.data(),
            bias_.data()};
  }

 private:
  // A layer that is applied several times has a stage for each, and one copy stays in the caches.
  template <class T>
  static std::shared_ptr<const void> pack_once(const Array& weights, int step, Pipeline& pipeline) {
    const size_t outputs = weights.shape[0], inputs = weights.shape[2];
    const std::string_view bytes(static_cast<const char*>(weights.data),
                                 outputs * inputs * sizeof(T));
    std::shared_ptr<const void>& known = pipeline.packed_weights[{outputs, inputs, bytes}];
    if (!known) {
      const auto packed = std::make_shared<const Aligned<T>>(pack<T>(weights, inputs, step));
      known = {packed, packed->data()};
    }
    return known;
  }

  const std::vector<int32_t> quads_;
  Aligned<float> bias_, scales_;
  std::shared_ptr<const void> weights_;
  Aligned<int32_t> first_sums_;
};

// Of `inputs` contiguous inputs.
inline std::vector<int32_t> contiguous_quads(int inputs) {
  return grid_offsets(round_up(inputs, kGroup) / 4, 4, 1, 0);
}

}  // namespace csi
