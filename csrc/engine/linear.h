// A layer's weights, packed for the matrix kernels: the one place where int8 and float differ.
#pragma once

#include "engine/dynamic_range.h"
#include "engine/stage_spec.h"
#include "engine/tensor.h"

namespace csi {

// Where one output pixel's inputs lie, from its own offset.
struct Reach {
  std::vector<int32_t> strip_offsets;
  int strip_length;      // kWindowGroup for windows
  int window_pitch = 0;  // set when each strip is a 3 x 3 window

  // The window around a pixel in every plane of the features.
  static Reach windows(const Tensor& features);
};

struct WeightSums {
  int positive = 0, negative = 0;  // magnitudes
};

// From (outputs, strips, length) to the layout of Product::weights, each strip padded with zeros.
template <class T>
Aligned<T> pack(const Array& array, int padded_length, int step) {
  const size_t outputs = array.shape[0], strips = array.shape[1], length = array.shape[2];
  const size_t inputs = strips * padded_length;
  Aligned<T> packed(round_up<size_t>(outputs, kPanel) * inputs);
  const T* weight = static_cast<const T*>(array.data);
  for (size_t output = 0; output < outputs; ++output) {
    T* channel = &packed[output / kPanel * kPanel * inputs + output % kPanel * step];
    for (size_t strip = 0; strip < strips; ++strip) {
      for (size_t k = strip * padded_length, stop = k + length; k < stop; ++k) {
        const size_t within_step = k & (step - 1);
        channel[(k - within_step) * kPanel + within_step] = *weight++;
      }
    }
  }
  return packed;
}

// Adds one strip's weights to `total`, after checking them against kWeightSumBound.
void add_checked(const int8_t* weights, int length, WeightSums& total);

// Reads `name`.weight (outputs, strips, strip length) and, if there is one, `name`.bias (outputs).
// With a quantised input the weights are int8, in steps of `name`.weight_scale (outputs).
class Linear {
 public:
  Linear(const Kernels& kernels, const StageSpec& spec, const std::string& name,
         std::optional<Quantization> input, const Reach& reach);

  int outputs() const { return outputs_; }

  // Float output: start + gain * (weights x input + bias).
  void accumulate(const Pixels& pixels, const float* start = nullptr,
                  const float* gains = nullptr) const;

 protected:
  Product product(const Pixels& pixels, const int32_t* int8_bias) const;
  Aligned<int32_t> bias_in_sums(Quantization input) const;

  const Kernels& kernels_;
  const bool quantized_;
  const int outputs_, window_pitch_;
  std::vector<int32_t> group_offsets_;
  Aligned<float> float_weights_, float_bias_;
  Aligned<int8_t> int8_weights_;
  Aligned<int32_t> int8_bias_;
  Aligned<float> weight_scales_, sum_scales_;
  std::vector<WeightSums> weight_sums_;  // per output
};

// A Linear and GELU. Float gives float. int8 input may be on any rung of a ladder, and gives int16.
class LinearGelu : private Linear {
 public:
  LinearGelu(const Kernels& kernels, const StageSpec& spec, const std::string& name,
             const std::optional<ScaleLadder>& input, const Reach& reach);

  using Linear::outputs;

  // Returns the unit of int16 output.
  float run(const Pixels& pixels, int rung) const;

 private:
  struct Rung {
    Aligned<int32_t> bias, shifts, multipliers;
    int headroom;
    float unit;
  };

  Rung plan(Quantization input) const;

  std::vector<Rung> rungs_;
};

}  // namespace csi
