#include "engine/general_stage.h"

#include <algorithm>
#include <cmath>

namespace csi {
namespace {

std::vector<Access> read_targets(const StageSpec& spec, Pipeline& pipeline) {
  std::vector<Access> targets;
  for (int index = 0; index < Output::kMostTargets; ++index) {
    const std::string name = "target" + std::to_string(index);
    if (index && !spec.has(name + ".buffer")) break;
    require(pipeline.buffer(spec, name + ".buffer").writable, name + " is in a constant");
    const Access& target = targets.emplace_back(spec, name, pipeline);
    require(target.is_contiguous(target.element()), name + " must be contiguous");
  }
  return targets;
}

// Enough pieces for a few threads, each so short that its inputs stay in the caches.
int piece_size(int pixels) { return kWholeTiles * std::clamp(pixels / kWholeTiles / 8, 1, 10); }

}  // namespace

GeneralStage::GeneralStage(const StageSpec& spec, Pipeline& pipeline)
    : Stage(pipeline),
      channels_(spec.integer("channels", 1, 1 << 28)),
      targets_(read_targets(spec, pipeline)),
      pixels_(targets_[0].pixels()),
      piece_(piece_size(pixels_)),
      addend_(optional_access(spec, "addend", pipeline)),
      gate_(optional_access(spec, "gate", pipeline)),
      bypass_(optional_access(spec, "bypass", pipeline)) {
  require(double(pixels_) * channels_ < ArenaPlan::kLimitBytes, "its output is too large");
  for (const std::optional<Access>* operand : {&addend_, &gate_, &bypass_}) {
    require(!*operand || (*operand)->checked(pixels_, channels_).element() == Element::kFloat,
            "an addend, gate or bypass must be float");
  }
  Output& output = output_without_addresses_;
  output.channels = channels_;
  output.activation = Activation(spec.integer("activation", 0, int(Activation::kAbs)));
  require(output.activation != Activation::kClamp || !(gate_ || bypass_),
          "a gate or bypass cannot follow limits");
  output.lowest = spec.has("lowest") ? spec.number("lowest") : -INFINITY;
  output.highest = spec.has("highest") ? spec.number("highest") : INFINITY;
  output.slope = output.activation == Activation::kLeakyRelu ? spec.number("slope") : 0;
  for (const Access& access : targets_) {
    Target& target = output.targets[output.target_count++];
    target.is_plain = !spec.has("lowest") && !spec.has("highest");
    if (access.checked(pixels_, channels_).element() != Element::kInt8) continue;
    target = byte_target(nullptr, nullptr, access.grid(), output.lowest, output.highest);
  }
}

std::optional<Target> GeneralStage::take_over_grid() {
  Output& output = output_without_addresses_;
  Target& target = output.targets[0];
  const bool only_rounds = !addend_ && output.activation == Activation::kClamp;
  if (!only_rounds || output.target_count > 1 || !target.is_int8) return std::nullopt;
  const Target grid = target;
  target.is_plain = true, target.steps = 1, target.zero = 0;
  return grid;
}

Output GeneralStage::output(char* arena, int first) const {
  Output output = output_without_addresses_;
  if (addend_) output.addend = addend_->operand(arena, first);
  if (gate_) output.gate = gate_->operand(arena, first);
  if (bypass_) output.bypass = bypass_->operand(arena, first);
  for (int index = 0; index < output.target_count; ++index) {
    const Operand place = targets_[index].operand(arena, first);
    output.targets[index].data = const_cast<void*>(place.data);
    output.targets[index].offsets = place.offsets;
  }
  return output;
}

Values GeneralStage::values(char* arena) const {
  const Operand place = targets_[0].operand(arena);
  Values found{{1, pixels_, channels_}, {}};
  found.values.reserve(size_t(pixels_) * channels_);
  for (int pixel = 0; pixel < pixels_; ++pixel) {
    for (int at = place.offsets[pixel], stop = at + channels_; at < stop; ++at) {
      found.values.push_back(
          place.element == Element::kFloat
              ? static_cast<const float*>(place.data)[at]
              : (static_cast<const int8_t*>(place.data)[at] - place.grid.zero_point) *
                    place.grid.scale);
    }
  }
  return found;
}

}  // namespace csi
