// Ends the general stages: the first `logits.size` floats of `logits.buffer` are the logits, and
// likewise for the embedding.
#include "engine/stage.h"

namespace csi {
namespace {

class Outputs : public Stage {
 public:
  Outputs(const StageSpec& spec, Pipeline& pipeline) : Stage(pipeline) {
    const auto rows_of = [&](const std::string& name) {
      const Buffer& buffer = pipeline.buffer(spec, name + ".buffer");
      require(buffer.element == Element::kFloat, name + " must be float");
      const int rows = spec.integer(name + ".size", 1, buffer.size);
      return Tensor{{1, rows, 1, 1}, Element::kFloat, 1, 1, rows, buffer.origin};
    };
    pipeline.current = output_ = rows_of("logits");
    pipeline.embedding = rows_of("embedding");
  }

  void run(Call&) const override {}
};

}  // namespace

std::unique_ptr<Stage> make_outputs(const StageSpec& spec, Pipeline& pipeline) {
  return std::make_unique<Outputs>(spec, pipeline);
}

}  // namespace csi
