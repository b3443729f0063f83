// A general stage that reduces, for each channel, what lies at the offsets `taps` from a pixel.
// It takes the `maximum`; or the sum times `factor`; or, as a depthwise convolution, the sum with
// `weight` (taps, channels) and `bias`. Pooling and reductions over axes are all such windows.
#include <algorithm>

#include "engine/general_stage.h"

namespace csi {
namespace {

class WindowStage : public GeneralStage {
 public:
  WindowStage(const StageSpec& spec, Pipeline& pipeline)
      : GeneralStage(spec, pipeline),
        input_(spec, "input", pipeline),
        taps_(read_offsets(spec, "taps", pipeline)),
        maximum_(spec.integer("maximum", 0, 1)) {
    input_.checked(pixels_, channels_, *std::max_element(taps_.begin(), taps_.end()));
    require(input_.element() == Element::kFloat || (maximum_ && input_.element() == Element::kInt8),
            "its input must be float, or int8 for a maximum");
    if (maximum_) return;
    if (!spec.arrays.count("weight")) {
      factor_ = spec.number("factor");
      return;
    }
    require(input_.is_contiguous(Element::kFloat), "its input must be contiguous");
    weights_ = spec.floats("weight", {int(taps_.size()), channels_}, kPanel);
    bias_ = spec.floats("bias", {channels_}, kPanel);
  }

  void run(Call& call) const override {
    const WindowArgs args{input_.operand(call.arena),
                          taps_.data(),
                          int(taps_.size()),
                          maximum_,
                          factor_,
                          weights_.empty() ? nullptr : weights_.data(),
                          bias_.data(),
                          int(bias_.size())};
    const Output to = output(call.arena);
    each_piece(call, [&](int first, int stop) { kernels_.reduce_windows(args, to, first, stop); });
  }

 private:
  const Access input_;
  const std::vector<int32_t> taps_;
  const bool maximum_;
  float factor_ = 1;
  Aligned<float> weights_, bias_;
};

}  // namespace

std::unique_ptr<Stage> make_window(const StageSpec& spec, Pipeline& pipeline) {
  return std::make_unique<WindowStage>(spec, pipeline);
}

}  // namespace csi
