// Layer normalisation over the channels, with `name`.weight and `name`.bias.
#pragma once

#include "engine/stage_spec.h"

namespace csi {

class LayerNorm {
 public:
  LayerNorm(const Kernels& kernels, const StageSpec& spec, const std::string& name, int channels)
      : kernels_(kernels),
        channels_(channels),
        weight_(spec.floats(name + ".weight", {channels}, kPanel)),
        bias_(spec.floats(name + ".bias", {channels}, kPanel)) {}

  void run(const float* input, int tokens, float* out) const {
    kernels_.layer_norm(
        {input, tokens, channels_, int(weight_.size()), weight_.data(), bias_.data(), out});
  }

 private:
  const Kernels& kernels_;
  const int channels_;
  const Aligned<float> weight_, bias_;
};

}  // namespace csi
