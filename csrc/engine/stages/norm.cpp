// A general stage for layer norm over each pixel's channels, with `weight`, `bias` and `epsilon`.
#include "engine/general_stage.h"

namespace csi {
namespace {

class NormStage : public GeneralStage {
 public:
  NormStage(const StageSpec& spec, Pipeline& pipeline)
      : GeneralStage(spec, pipeline),
        input_(spec, "input", pipeline),
        weight_(spec.floats("weight", {channels_}, kPanel)),
        bias_(spec.floats("bias", {channels_}, kPanel)),
        epsilon_(spec.number("epsilon")) {
    require(input_.checked(pixels_, channels_).is_contiguous(Element::kFloat),
            "its input must be contiguous floats");
  }

  void run(Call& call) const override {
    const RowNormArgs args{input_.operand(call.arena), weight_.data(), bias_.data(), epsilon_};
    const Output to = output(call.arena);
    each_piece(call, [&](int first, int stop) { kernels_.normalize_rows(args, to, first, stop); });
  }

 private:
  const Access input_;
  const Aligned<float> weight_, bias_;
  const float epsilon_;
};

}  // namespace

std::unique_ptr<Stage> make_norm(const StageSpec& spec, Pipeline& pipeline) {
  return std::make_unique<NormStage>(spec, pipeline);
}

}  // namespace csi
