// Patches to tokens (MSPoolNet equations 9-10). Each row of the patch is a layer of its own, whose
// result is weighted by the gate and added to the position embedding, which holds the bias too.
#include "engine/linear.h"
#include "engine/stage.h"

namespace csi {
namespace {

class PatchEmbedding : public Stage {
 public:
  PatchEmbedding(const StageSpec& spec, Pipeline& pipeline)
      : Stage(pipeline), input_(pipeline.layer_input()), gate_(pipeline.gate) {
    const int patch_rows = spec.integer("patch_rows", 1, input_.rows);
    const int patch_columns = spec.integer("patch_columns", 1, input_.columns);
    const Reach reach{grid_offsets(input_.planes, input_.plane_pitch, 1, 0),
                      patch_columns * input_.pixel_pitch};
    const Shape shape{1, input_.rows / patch_rows, input_.columns / patch_columns,
                      spec.length("row0.weight")};
    std::optional<Quantization> quantization;  // each row's own scale joins its gain
    if (input_.element == Element::kInt8) quantization = Quantization{1, input_.zero_point};
    for (int row = 0; row < patch_rows; ++row) {
      rows_.emplace_back(kernels_, spec, "row" + std::to_string(row), quantization, reach);
      require(rows_.back().outputs() == shape.channels, "the patch's rows differ in width");
    }
    position_ = spec.floats("position", {shape.rows, shape.columns, shape.channels}, kPanel);
    output_ = Tensor::reserve_channels(pipeline.arena, shape, Element::kFloat);
    patches_ =
        grid_offsets(shape.rows, patch_rows * input_.row_pitch, shape.columns, reach.strip_length);
    tokens_ = output_.pixel_offsets();
    gains_ = pipeline.arena.reserve(tokens_.size() * sizeof(float));
    pipeline.current = output_;
    pipeline.gate.reset();
  }

  void run(Call& call) const override {
    const int patch_rows = rows_.size(), columns = output_.columns;
    float *out = output_.at<float>(call.arena), *gains = call.at<float>(gains_);
    call.team.share(output_.rows, [&](int, int first_row, int stop_row) {
      const int first = first_row * columns, count = (stop_row - first_row) * columns;
      for (int line = 0; line < patch_rows; ++line) {
        for (int row = first_row; row < stop_row; ++row) {
          std::fill_n(gains + row * columns, columns, gain(call.arena, row * patch_rows + line));
        }
        rows_[line].accumulate(
            {input_.at(call.arena, line), &patches_[first], out, &tokens_[first], count},
            line ? out : position_.data(), gains + first);
      }
    });
  }

 private:
  float gain(char* arena, int row) const {
    const float scale = input_.element == Element::kInt8 ? input_.row_scale(arena, row) : 1;
    return gate_ ? scale * *gate_->at<float>(arena, row) : scale;
  }

  const Tensor input_;
  const std::optional<Tensor> gate_;
  std::vector<Linear> rows_;
  Aligned<float> position_;
  std::vector<int32_t> patches_, tokens_;
  size_t gains_;
};

}  // namespace

std::unique_ptr<Stage> make_patch_embedding(const StageSpec& spec, Pipeline& pipeline) {
  return std::make_unique<PatchEmbedding>(spec, pipeline);
}

}  // namespace csi
