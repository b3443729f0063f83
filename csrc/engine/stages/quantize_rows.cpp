// int16 features to int8 with a scale for each row, for a model without a stem.
#include "engine/dynamic_range.h"
#include "engine/stage.h"

namespace csi {
namespace {

class QuantizeRows : public Stage {
 public:
  explicit QuantizeRows(Pipeline& pipeline)
      : Stage(pipeline), input_(pipeline.features()), finest_(finest_for_features(input_.unit)) {
    require(input_.element == Element::kInt16, "its input must be int16");
    output_ = Tensor::reserve_features(pipeline.arena, input_, Element::kInt8, input_.row_slack());
    output_.zero_point = finest_.zero_point;
    pipeline.current = output_;
  }

  void run(Call& call) const override {
    char* arena = call.arena;
    for (int row = 0; row < input_.rows; ++row) {
      const auto planes = [&](int plane) {
        return Int16Strip{input_.at<int16_t>(arena, row, plane), input_.unit,
                          output_.at<int8_t>(arena, row, plane)};
      };
      output_.row_scale(arena, row) =
          quantize_freely(kernels_, finest_, planes, input_.planes, input_.columns);
    }
  }

 private:
  const Tensor input_;
  const Quantization finest_;
};

}  // namespace

std::unique_ptr<Stage> make_quantize_rows(const StageSpec&, Pipeline& pipeline) {
  return std::make_unique<QuantizeRows>(pipeline);
}

}  // namespace csi
