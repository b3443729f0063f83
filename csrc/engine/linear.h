// A layer's weights, packed for the matrix kernels: the one place where int8 and float differ.
#pragma once

#include "engine/stage_spec.h"
#include "engine/tensor.h"

namespace csi {

// Where one output pixel's inputs lie, from its own offset.
struct Reach {
  std::vector<int32_t> run_offsets;
  int run_length;        // kWindowGroup for windows
  int window_pitch = 0;  // set when each run is a 3 x 3 window

  // The window around a pixel in every plane of the features.
  static Reach windows(const Tensor& features);
};

struct Pixels {
  const void* input;
  const int32_t* input_offsets;
  void* output;
  const int32_t* output_offsets;
  int count;
};

// Reads `name`.weight (outputs, runs, run length) and `name`.bias (outputs). With a quantised input
// the weights are int8, and `name`.weight_scale (outputs) gives each channel's step.
class Linear {
 public:
  Linear(const Kernels& kernels, const StageSpec& spec, const std::string& name,
         std::optional<Quantization> input, const Reach& reach);

  int outputs() const { return outputs_; }

  // Float output: start + gain * (weights x input + bias).
  void accumulate(const Pixels& pixels, const float* start = nullptr,
                  const float* gains = nullptr) const;

 protected:
  Product product(const Pixels& pixels) const;

  const Kernels& kernels_;
  const bool quantized_;
  const int outputs_, window_pitch_;
  std::vector<int32_t> group_offsets_;
  Aligned<int8_t> int8_weights_;
  Aligned<int32_t> int8_bias_;
  Aligned<float> float_weights_, float_bias_;
  Aligned<float> sum_scales_;
};

// A Linear and GELU, with output of the input's type: quantised as `name`.output says.
class LinearGelu : private Linear {
 public:
  LinearGelu(const Kernels& kernels, const StageSpec& spec, const std::string& name,
             std::optional<Quantization> input, const Reach& reach);

  using Linear::outputs;
  std::optional<Quantization> output_quantization() const { return output_; }
  void run(const Pixels& pixels) const;

 private:
  std::optional<Quantization> output_;
  Aligned<int32_t> shifts_, multipliers_;
  int headroom_ = 0;
  int16_t output_multiplier_ = 0;
};

}  // namespace csi
