// A weight for each time row (MSPoolNet equations 7-8). The patch embedding applies the weights to
// its partial sums, so the gated tensor of equation 9 never exists.
#include "engine/gate_network.h"
#include "engine/stage.h"

namespace csi {
namespace {

class TemporalGate : public Stage {
 public:
  TemporalGate(const StageSpec& spec, Pipeline& pipeline)
      : Stage(pipeline),
        input_(pipeline.layer_input()),
        bottleneck_(spec.length("reduce.bias")),
        reduce_weight_(spec.floats("reduce.weight", {bottleneck_, input_.rows})),
        reduce_bias_(spec.floats("reduce.bias", {bottleneck_})),
        expand_weight_(spec.floats("expand.weight", {input_.rows, bottleneck_})),
        expand_bias_(spec.floats("expand.bias", {input_.rows})),
        means_(pipeline.arena.reserve(input_.rows * sizeof(float))),
        hidden_(pipeline.arena.reserve(bottleneck_ * sizeof(float))) {
    require(input_.columns * input_.pixel_pitch < INT32_MAX / kTopActivation, "rows are too long");
    pipeline.gate = output_ = Tensor::reserve_rows(pipeline.arena, input_.rows);
  }

  void run(Call& call) const override {
    float* means = call.at<float>(means_);
    const float per_value = 1.0f / input_.planes / input_.columns / input_.channels;
    call.team.share(input_.rows, [&](int, int first, int stop) {
      for (int row = first; row < stop; ++row) means[row] = sum_row(call.arena, row) * per_value;
    });
    const GateNetwork network{input_.rows,         bottleneck_,           reduce_weight_.data(),
                              reduce_bias_.data(), expand_weight_.data(), expand_bias_.data()};
    network.run(kernels_, means, call.at<float>(hidden_), output_.at<float>(call.arena));
  }

 private:
  // Padding channels hold zeros, so they may be summed along.
  float sum_row(char* arena, int row) const {
    const int count = input_.columns * input_.pixel_pitch;
    float sum = 0;
    for (int plane = 0; plane < input_.planes; ++plane) {
      if (input_.element == Element::kInt8) {
        const int32_t steps = kernels_.sum_activations(input_.at<int8_t>(arena, row, plane), count);
        sum += (steps - count * input_.zero_point) * input_.row_scale(arena, row);
      } else {
        sum += kernels_.sum_floats(input_.at<float>(arena, row, plane), count);
      }
    }
    return sum;
  }

  const Tensor input_;
  const int bottleneck_;
  const Aligned<float> reduce_weight_, reduce_bias_, expand_weight_, expand_bias_;
  const size_t means_, hidden_;
};

}  // namespace

std::unique_ptr<Stage> make_temporal_gate(const StageSpec& spec, Pipeline& pipeline) {
  return std::make_unique<TemporalGate>(spec, pipeline);
}

}  // namespace csi
