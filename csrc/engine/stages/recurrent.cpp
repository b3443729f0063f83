// A general stage for one direction of an LSTM (4 `gates`) or a GRU (3). Its pixels are the `steps`
// states of one sequence after another, in the order in which they arise, from a state of zeros.
//
// `input` is the input's part of the gates, which a product has made for all steps at once. The
// state's part comes from `weight` and `bias`, in int8 if there is a `state` grid. Each gate's
// channels are padded to whole panels in both.
#include "engine/general_stage.h"
#include "engine/stored_matrix.h"

namespace csi {
namespace {

class Recurrent : public GeneralStage {
 public:
  Recurrent(const StageSpec& spec, Pipeline& pipeline)
      : GeneralStage(spec, pipeline),
        input_(spec, "input", pipeline),
        gates_(spec.integer("gates", 3, 4)),
        steps_(spec.integer("steps")),
        pitch_(round_up(spec.integer("channels", 1, 1 << 16), kPanel)),
        grid_(spec.quantization("state")),
        matrix_(spec, pipeline, gates_ * pitch_, contiguous_quads(pitch_), grid_) {
    require(pixels_ % steps_ == 0, "its pixels are not whole sequences");
    require(input_.checked(pixels_, gates_ * pitch_).is_contiguous(Element::kFloat),
            "its input must be contiguous floats");
    const int threads = std::min(pipeline.threads, pixels_ / steps_);
    states_ = pipeline.arena.reserve_each(threads, (1.0 + steps_) * pitch_ * sizeof(float));
    scratch_ = pipeline.arena.reserve_each(threads, 5 * pitch_ * sizeof(float));
    bytes_ = pipeline.arena.reserve_each(threads, pitch_);
    state_offsets_ = grid_offsets(steps_, pitch_, 1, 0);
  }

  void run(Call& call) const override {
    call.team.each_part([&](int part) {
      for (int sequence = part; sequence < pixels_ / steps_; sequence += call.team.size()) {
        run_sequence(call, part, sequence * steps_);
      }
    });
  }

 private:
  void run_sequence(const Call& call, int part, int first) const {
    const Operand input = input_.operand(call.arena, first);
    float* states = call.at<float>(states_[part]);
    const Target rounded =
        grid_ ? byte_target(call.at<char>(bytes_[part]), nullptr, *grid_, -1, 1) : Target{};
    kernels_.recur({matrix_.matrix(), gates_ == 4, steps_, pitch_,
                    static_cast<const float*>(input.data), input.offsets, rounded,
                    call.at<float>(scratch_[part]), states});
    const Operand made{states + pitch_, state_offsets_.data(), 1, Element::kFloat, {}};
    kernels_.elementwise({made, {}, {}}, output(call.arena, first), 0, steps_);
  }

  const Access input_;
  const int gates_, steps_, pitch_;
  const std::optional<Quantization> grid_;
  const StoredMatrix matrix_;
  std::vector<size_t> states_, scratch_, bytes_;
  std::vector<int32_t> state_offsets_;
};

}  // namespace

std::unique_ptr<Stage> make_recurrent(const StageSpec& spec, Pipeline& pipeline) {
  return std::make_unique<Recurrent>(spec, pipeline);
}

}  // namespace csi
