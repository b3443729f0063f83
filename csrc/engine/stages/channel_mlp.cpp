// tokens + project(hardswish(depthwise(expand(norm(tokens))))) (MSPoolNet equation 12).
// In an int8 model the two pointwise layers, which hold nearly all of the work, are int8.
#include "engine/layer_norm.h"
#include "engine/token_linear.h"

namespace csi {
namespace {

class ChannelMlp : public Stage {
 public:
  ChannelMlp(const StageSpec& spec, Pipeline& pipeline)
      : Stage(pipeline),
        input_(pipeline.tokens()),
        norm_(kernels_, spec, "norm", input_.channels),
        expand_(spec, "expand", pipeline, input_),
        hidden_(Tensor::reserve_channels(pipeline.arena,
                                         {1, input_.rows, input_.columns, expand_.outputs()},
                                         Element::kFloat, 1)),
        depthwise_weight_(spec.floats("depthwise.weight", {3, 3, hidden_.channels}, kPanel)),
        depthwise_bias_(spec.floats("depthwise.bias", {hidden_.channels}, kPanel)),
        project_(spec, "project", pipeline, hidden_),
        hidden_offsets_(hidden_.pixel_offsets()),
        token_offsets_(input_.pixel_offsets()) {
    require(project_.outputs() == input_.channels, "project does not restore the width");
    pipeline.current = output_ = Tensor::reserve_channels(pipeline.arena, input_, Element::kFloat);
  }

  void run(Call& call) const override {
    char* arena = call.arena;
    call.team.share(input_.rows, [&](int part, int first, int stop) {
      norm_.run(input_.at<float>(arena, first), (stop - first) * input_.columns,
                expand_.input(call, part));
      expand_.run(call, part, first, stop, hidden_.at<float>(arena), hidden_offsets_, nullptr);
    });
    call.team.share(input_.rows, [&](int part, int first, int stop) {
      kernels_.depthwise_hardswish({hidden_.at<float>(arena, first - 1) - hidden_.pixel_pitch,
                                    stop - first, hidden_.columns, hidden_.pixel_pitch,
                                    depthwise_weight_.data(), depthwise_bias_.data(),
                                    project_.input(call, part)});
      project_.run(call, part, first, stop, output_.at<float>(arena), token_offsets_,
                   input_.at<float>(arena));
    });
  }

 private:
  const Tensor input_;
  const LayerNorm norm_;
  const TokenLinear expand_;
  const Tensor hidden_;
  const Aligned<float> depthwise_weight_, depthwise_bias_;
  const TokenLinear project_;
  const std::vector<int32_t> hidden_offsets_, token_offsets_;
};

}  // namespace

std::unique_ptr<Stage> make_channel_mlp(const StageSpec& spec, Pipeline& pipeline) {
  return std::make_unique<ChannelMlp>(spec, pipeline);
}

}  // namespace csi
