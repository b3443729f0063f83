// linear(norm(mean of the normalised tokens)) (MSPoolNet equation 13), always in float.
#include <algorithm>

#include "engine/layer_norm.h"
#include "engine/stage.h"

namespace csi {
namespace {

class Head : public Stage {
 public:
  Head(const StageSpec& spec, Pipeline& pipeline)
      : Stage(pipeline),
        input_(pipeline.tokens()),
        token_norm_(kernels_, spec, "token_norm", input_.channels),
        norm_(kernels_, spec, "norm", input_.channels),
        bias_(spec.floats("linear.bias", {StageSpec::kAny})),
        weight_(spec.floats("linear.weight", {int(bias_.size()), input_.channels})),
        normalized_(Tensor::reserve_channels(pipeline.arena, input_, Element::kFloat)) {
    pipeline.embedding = embedding_ = Tensor::reserve_rows(pipeline.arena, input_.channels);
    pipeline.current = output_ = Tensor::reserve_rows(pipeline.arena, bias_.size());
  }

  void run(Call& call) const override {
    const int tokens = input_.pixels(), pitch = input_.pixel_pitch;
    float* pooled = normalized_.at<float>(call.arena);  // the first token gathers the others
    token_norm_.run(input_.at<float>(call.arena), tokens, pooled);
    for (int token = 1; token < tokens; ++token) {
      std::transform(pooled, pooled + pitch, pooled + token * pitch, pooled, std::plus());
    }
    for (int c = 0; c < pitch; ++c) pooled[c] /= tokens;
    norm_.run(pooled, 1, pooled);
    std::copy_n(pooled, input_.channels, embedding_.at<float>(call.arena));
    kernels_.matrix_vector(weight_.data(), bias_.data(), output_.rows, input_.channels, pooled,
                           output_.at<float>(call.arena));
  }

 private:
  const Tensor input_;
  const LayerNorm token_norm_, norm_;
  const Aligned<float> bias_, weight_;
  const Tensor normalized_;
  Tensor embedding_;
};

}  // namespace

std::unique_ptr<Stage> make_head(const StageSpec& spec, Pipeline& pipeline) {
  return std::make_unique<Head>(spec, pipeline);
}

}  // namespace csi
