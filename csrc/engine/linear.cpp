#include "engine/linear.h"

#include <algorithm>
#include <cmath>

namespace csi {
namespace {

constexpr int kQ15One = 1 << 15;
// With at most this many inputs and this bias, no sum can overflow int32.
constexpr int kMostInputs = 1 << 17;
constexpr double kLargestBias = 1 << 29;

// From (outputs, runs, length) to the layout of Product::weights, each run padded with zeros.
template <class T>
Aligned<T> pack(const Array& array, int padded_length, int step) {
  const size_t outputs = array.shape[0], runs = array.shape[1], length = array.shape[2];
  const size_t inputs = runs * padded_length;
  Aligned<T> packed(round_up<size_t>(outputs, kPanel) * inputs);
  const T* weight = static_cast<const T*>(array.data);
  for (size_t output = 0; output < outputs; ++output) {
    T* channel = &packed[output / kPanel * kPanel * inputs + output % kPanel * step];
    for (size_t run = 0; run < runs; ++run) {
      for (size_t k = run * padded_length, stop = k + length; k < stop; ++k) {
        const size_t within_step = k & (step - 1);
        channel[(k - within_step) * kPanel + within_step] = *weight++;
      }
    }
  }
  return packed;
}

// The sum of one run's weights, after checking them against kWeightSumBound.
int checked_sum(const int8_t* weights, int length) {
  int total = 0;
  for (int first = 0; first < length; first += kGroup) {
    int positive[2] = {}, negative[2] = {};
    for (int k = first; k < std::min(first + kGroup, length); ++k) {
      positive[k / 2 % 2] += std::max<int>(weights[k], 0);
      negative[k / 2 % 2] -= std::min<int>(weights[k], 0);
    }
    require(std::max({positive[0], positive[1], negative[0], negative[1]}) <= kWeightSumBound,
            "its int8 weights could overflow 16-bit sums");
    total += positive[0] + positive[1] - negative[0] - negative[1];
  }
  return total;
}

}  // namespace

Reach Reach::windows(const Tensor& features) {
  Reach reach{{}, kWindowGroup, features.row_pitch};
  for (int plane = 0; plane < features.planes; ++plane) {
    reach.run_offsets.push_back(plane * features.plane_pitch - features.row_pitch - 1);
  }
  return reach;
}

Linear::Linear(const Kernels& kernels, const StageSpec& spec, const std::string& name,
               std::optional<Quantization> input, const Reach& reach)
    : kernels_(kernels),
      quantized_(input),
      outputs_(spec.length(name + ".weight")),
      window_pitch_(reach.window_pitch) {
  const int runs = reach.run_offsets.size(), length = reach.run_length;
  const Array& weights = spec.array(name + ".weight", quantized_, {outputs_, runs, length});
  const int padded_length = window_pitch_ ? kWindowGroup : round_up(length, kGroup);
  require(double(runs) * padded_length <= kMostInputs, name + " has too many inputs");
  for (const int32_t offset : reach.run_offsets) {
    for (int k = 0; k < length; k += kGroup) group_offsets_.push_back(offset + k);
  }
  float_bias_ = spec.floats(name + ".bias", {outputs_}, kPanel);
  if (!quantized_) {
    float_weights_ = pack<float>(weights, padded_length, 1);
    return;
  }
  int8_weights_ = pack<int8_t>(weights, padded_length, kernels.weight_step);
  sum_scales_ = spec.floats(name + ".weight_scale", {outputs_}, kPanel);
  int8_bias_.resize(float_bias_.size());
  const int8_t* run = static_cast<const int8_t*>(weights.data);
  for (int output = 0; output < outputs_; ++output) {
    sum_scales_[output] *= input->scale;
    const double bias = double(float_bias_[output]) / sum_scales_[output];
    require(sum_scales_[output] > 0 && std::abs(bias) < kLargestBias, name + " has a bad scale");
    int8_bias_[output] = std::lround(bias);
    for (int i = 0; i < runs; ++i, run += length) {
      int8_bias_[output] -= input->zero_point * checked_sum(run, length);
    }
  }
}

Product Linear::product(const Pixels& pixels) const {
  return {pixels.input,
          pixels.input_offsets,
          pixels.count,
          group_offsets_.data(),
          int(group_offsets_.size()),
          window_pitch_,
          quantized_ ? static_cast<const void*>(int8_weights_.data()) : float_weights_.data(),
          divide_up(outputs_, kPanel),
          quantized_ ? static_cast<const void*>(int8_bias_.data()) : float_bias_.data()};
}

void Linear::accumulate(const Pixels& pixels, const float* start, const float* gains) const {
  const auto multiply = quantized_ ? kernels_.int8_product : kernels_.float_product;
  const float one = 1;
  multiply(product(pixels), {sum_scales_.data(), gains ? gains : &one, gains != nullptr, start},
           {pixels.output, pixels.output_offsets});
}

LinearGelu::LinearGelu(const Kernels& kernels, const StageSpec& spec, const std::string& name,
                       std::optional<Quantization> input, const Reach& reach)
    : Linear(kernels, spec, name, input, reach), output_(spec.quantization(name + ".output")) {
  require(output_.has_value() == quantized_, name + " mixes int8 and float");
  if (!quantized_) return;
  // The finest unit in which every output fits int16 and every multiplier is below one.
  const double coarsest_sum = *std::max_element(sum_scales_.begin(), sum_scales_.end());
  const double largest_output = double(output_->scale) * kTopActivation;
  double unit = kGeluUnit;
  while (unit * coarsest_sum > 0.999 || unit * largest_output > kQ15One / 2) unit /= 2, ++headroom_;
  const double output_multiplier = kQ15One / (unit * output_->scale);
  require(headroom_ < 15 && output_multiplier < kQ15One - 1, name + " has scales too far apart");
  output_multiplier_ = std::lround(output_multiplier);
  shifts_.resize(sum_scales_.size());
  multipliers_.resize(sum_scales_.size());
  for (int output = 0; output < outputs_; ++output) {
    int exponent;
    std::frexp(sum_scales_[output] * unit, &exponent);
    const int shift = shifts_[output] = std::min(-exponent, 24);
    const long multiplier = std::lround(std::ldexp(sum_scales_[output] * unit, 15 + shift));
    multipliers_[output] = std::min<long>(multiplier, kQ15One - 1);
    int8_bias_[output] += (1 << shift) / 2;  // the shift then rounds to nearest
  }
}

void LinearGelu::run(const Pixels& pixels) const {
  const Scatter out{pixels.output, pixels.output_offsets};
  if (!quantized_) return kernels_.float_product_gelu(product(pixels), out);
  const FixedGelu gelu{shifts_.data(), multipliers_.data(), headroom_, output_multiplier_,
                       int16_t(output_->zero_point)};
  kernels_.int8_product_gelu(product(pixels), gelu, out);
}

}  // namespace csi
