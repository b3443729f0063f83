// A general stage for convolutions and linear layers: weight x inputs + bias. A pixel's inputs are
// four at each of the offsets `quads` from it, and those that are not wanted have weights of zero.
#include <algorithm>

#include "engine/general_stage.h"
#include "engine/stored_matrix.h"

namespace csi {
namespace {

class ProductStage : public GeneralStage {
 public:
  ProductStage(const StageSpec& spec, Pipeline& pipeline)
      : GeneralStage(spec, pipeline),
        input_(spec, "input", pipeline),
        matrix_(spec, pipeline, channels_, checked_quads(spec, pipeline),
                input_.element() == Element::kInt8 ? std::optional(input_.grid()) : std::nullopt) {
    if (input_.element() != Element::kInt8) return;
    if (const std::optional<Target> grid = take_over_grid())
      matrix_.rescale(grid->steps, grid->zero);
  }

  void run(Call& call) const override {
    const Operand input = input_.operand(call.arena);
    const LayerProduct product{matrix_.matrix(), input.data, input.offsets, nullptr};
    const Output to = output(call.arena);
    each_piece(call,
               [&](int first, int stop) { kernels_.layer_product(product, to, first, stop); });
  }

 private:
  // The last quad may end in the buffer's slack.
  std::vector<int32_t> checked_quads(const StageSpec& spec, Pipeline& pipeline) const {
    std::vector<int32_t> quads = read_offsets(spec, "quads", pipeline);
    input_.checked(pixels_, 1, *std::max_element(quads.begin(), quads.end()));
    require(input_.element() != Element::kInt16, "its input must be float or int8");
    return quads;
  }

  const Access input_;
  StoredMatrix matrix_;
};

}  // namespace

std::unique_ptr<Stage> make_product(const StageSpec& spec, Pipeline& pipeline) {
  return std::make_unique<ProductStage>(spec, pipeline);
}

}  // namespace csi
