// A general stage whose value is `first`, or the `operation` of `first` and `second`.
// Alone, it copies, rounds to int8, adds or applies an activation.
#include "engine/general_stage.h"

namespace csi {
namespace {

class Elementwise : public GeneralStage {
 public:
  Elementwise(const StageSpec& spec, Pipeline& pipeline)
      : GeneralStage(spec, pipeline),
        first_(spec, "first", pipeline),
        second_(optional_access(spec, "second", pipeline)),
        operation_(
            Operation(second_ ? spec.integer("operation", 0, int(Operation::kMaximum)) : 0)) {
    for (const Access* operand : {&first_, second_ ? &*second_ : &first_}) {
      require(operand->checked(pixels_, channels_).element() != Element::kInt8,
              "an operand must be float or int16");
    }
  }

  void run(Call& call) const override {
    const ElementwiseArgs args{first_.operand(call.arena),
                               second_ ? second_->operand(call.arena) : Operand{}, operation_};
    const Output to = output(call.arena);
    each_piece(call, [&](int first, int stop) { kernels_.elementwise(args, to, first, stop); });
  }

 private:
  const Access first_;
  const std::optional<Access> second_;
  const Operation operation_;
};

}  // namespace

std::unique_ptr<Stage> make_elementwise(const StageSpec& spec, Pipeline& pipeline) {
  return std::make_unique<Elementwise>(spec, pipeline);
}

}  // namespace csi
