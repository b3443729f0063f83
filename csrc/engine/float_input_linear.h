// A Linear on float values, which it quantises first if `name`.input says how.
#pragma once

#include "engine/linear.h"

namespace csi {

class FloatInputLinear : private Linear {
 public:
  FloatInputLinear(const Kernels& kernels, const StageSpec& spec, const std::string& name,
                   const Reach& reach)
      : Linear(kernels, spec, name, spec.quantization(name + ".input"), reach),
        quantization_(spec.quantization(name + ".input")) {}

  using Linear::outputs;

  // The pixels read among `count` floats, and `room` has a byte for each of those.
  void run(Pixels pixels, int count, int8_t* room, const float* start, bool rectified) const {
    if (quantization_) {
      kernels_.quantize(static_cast<const float*>(pixels.input), count, *quantization_, room);
      pixels.input = room;
    }
    accumulate(pixels, start, nullptr, rectified);
  }

 private:
  const std::optional<Quantization> quantization_;
};

}  // namespace csi
