// The stages that any network is lowered to. Each computes `channels` values for each of its
// pixels, and then all do the same: add `addend` if there is one, apply `activation` (with `lowest`
// and `highest`, or `slope`), multiply by `gate` and add `bypass` if there are those, and write the
// result to `target0`, `target1` and so on.
//
// They know no shapes. Strides, padding, slices, concatenation and every change of layout are in
// the offsets at which pixels are read and written (access.h).
#pragma once

#include "engine/access.h"

namespace csi {

class GeneralStage : public Stage {
 public:
  Values values(char* arena) const override;

 protected:
  GeneralStage(const StageSpec& spec, Pipeline& pipeline);

  // Its pixel 0 is the stage's pixel `first`.
  Output output(char* arena, int first = 0) const;

  // If the stage's only output is one int8 target, this returns that target, and leaves its scaling
  // to the stage. The stage must then apply the target's `steps` and `zero` itself, which costs a
  // product nothing.
  std::optional<Target> take_over_grid();

  // Calls work(first, stop) for all the pixels, in pieces that no number of threads changes.
  template <class Work>
  void each_piece(Call& call, const Work& work) const {
    call.team.share(divide_up(pixels_, piece_), [&](int, int first, int stop) {
      for (int at = first; at < stop; ++at)
        work(at * piece_, std::min(at * piece_ + piece_, pixels_));
    });
  }

  const int channels_;
  const std::vector<Access> targets_;
  const int pixels_;

 private:
  const int piece_;
  const std::optional<Access> addend_, gate_, bypass_;
  Output output_without_addresses_{};
};

// Every ISA's tiles divide this many pixels.
constexpr int kWholeTiles = 24;

}  // namespace csi
