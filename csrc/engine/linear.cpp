#include "engine/linear.h"

#include <algorithm>
#include <cmath>

namespace csi {
namespace {

constexpr int kQ15One = 1 << 15;
// A shifted sum is up to twice the scaled one, and rounding adds a little.
constexpr double kSafeRange = kQ15One / 2 - 2;
// With at most this many inputs and this bias, no sum can overflow int32.
constexpr int kMostInputs = 1 << 16;
constexpr double kLargestBias = 1 << 29;

}  // namespace

void add_checked(const int8_t* weights, int length, WeightSums& total) {
  for (int first = 0; first < length; first += kGroup) {
    WeightSums halves[2];
    for (int k = first; k < std::min(first + kGroup, length); ++k) {
      halves[k / 2 % 2].positive += std::max<int>(weights[k], 0);
      halves[k / 2 % 2].negative -= std::min<int>(weights[k], 0);
    }
    for (const WeightSums& half : halves) {
      require(std::max(half.positive, half.negative) <= kWeightSumBound,
              "its int8 weights could overflow 16-bit sums");
      total.positive += half.positive, total.negative += half.negative;
    }
  }
}

Reach Reach::windows(const Tensor& features) {
  Reach reach{{}, kWindowGroup, features.row_pitch};
  for (int plane = 0; plane < features.planes; ++plane) {
    reach.strip_offsets.push_back(plane * features.plane_pitch - features.row_pitch - 1);
  }
  return reach;
}

Linear::Linear(const Kernels& kernels, const StageSpec& spec, const std::string& name,
               std::optional<Quantization> input, const Reach& reach)
    : kernels_(kernels),
      quantized_(input),
      outputs_(spec.length(name + ".weight")),
      window_pitch_(reach.window_pitch) {
  const int strips = reach.strip_offsets.size(), length = reach.strip_length;
  const Array& weights = spec.array(name + ".weight", quantized_, {outputs_, strips, length});
  const int padded_length = window_pitch_ ? kWindowGroup : round_up(length, kGroup);
  require(double(strips) * padded_length <= kMostInputs, name + " has too many inputs");
  for (const int32_t offset : reach.strip_offsets) {
    for (int k = 0; k < length; k += kGroup) group_offsets_.push_back(offset + k);
  }
  float_bias_.resize(round_up(outputs_, kPanel));
  if (spec.arrays.count(name + ".bias"))
    float_bias_ = spec.floats(name + ".bias", {outputs_}, kPanel);
  if (!quantized_) {
    float_weights_ = pack<float>(weights, padded_length, 1);
    return;
  }
  int8_weights_ = pack<int8_t>(weights, padded_length, kernels.weight_step);
  sum_scales_ = weight_scales_ = spec.floats(name + ".weight_scale", {outputs_}, kPanel);
  for (float& scale : sum_scales_) scale *= input->scale;
  weight_sums_.resize(outputs_);
  const int8_t* strip = static_cast<const int8_t*>(weights.data);
  for (WeightSums& sums : weight_sums_) {
    for (int i = 0; i < strips; ++i, strip += length) add_checked(strip, length, sums);
  }
  for (const int8_t* line = static_cast<const int8_t*>(weights.data); window_pitch_ && line < strip;
       line += 4) {
    require(!line[3], "a window's padding has a weight");  // which some ISAs would skip
  }
  int8_bias_ = bias_in_sums(*input);
}

Aligned<int32_t> Linear::bias_in_sums(Quantization input) const {
  Aligned<int32_t> sums(float_bias_.size());
  for (int output = 0; output < outputs_; ++output) {
    const double bias = float_bias_[output] / (double(weight_scales_[output]) * input.scale);
    require(weight_scales_[output] > 0 && std::abs(bias) < kLargestBias,
            "a weight scale is too small");
    const WeightSums& weights = weight_sums_[output];
    sums[output] = std::lround(bias) - input.zero_point * (weights.positive - weights.negative);
  }
  return sums;
}

Product Linear::product(const Pixels& pixels, const int32_t* int8_bias) const {
  return {pixels,
          group_offsets_.data(),
          int(group_offsets_.size()),
          window_pitch_,
          quantized_ ? static_cast<const void*>(int8_weights_.data()) : float_weights_.data(),
          divide_up(outputs_, kPanel),
          quantized_ ? static_cast<const void*>(int8_bias) : float_bias_.data()};
}

void Linear::accumulate(const Pixels& pixels, const float* start, const float* gains) const {
  const auto multiply = quantized_ ? kernels_.int8_product : kernels_.float_product;
  static constexpr float kOne = 1, kZeros[kWidestVector] = {};
  multiply(product(pixels, int8_bias_.data()),
           {sum_scales_.data(), gains ? gains : &kOne, start ? start : kZeros, !!gains, !!start});
}

LinearGelu::LinearGelu(const Kernels& kernels, const StageSpec& spec, const std::string& name,
                       const std::optional<ScaleLadder>& input, const Reach& reach)
    : Linear(kernels, spec, name, input ? std::optional(input->rung(0)) : std::nullopt, reach) {
  for (int rung = 0; input && rung < ScaleLadder::kRungs; ++rung) {
    rungs_.push_back(plan(input->rung(rung)));
  }
}

// Takes the finest unit in which every multiplier is below one and no input can overflow int16.
LinearGelu::Rung LinearGelu::plan(Quantization input) const {
  const size_t channels = float_bias_.size();
  Rung rung{bias_in_sums(input), Aligned<int32_t>(channels), Aligned<int32_t>(channels), 1, 0};
  const auto multiplier = [&](int output) {
    return std::ldexp(double(weight_scales_[output]) * input.scale * kGeluSteps, -rung.headroom);
  };
  for (int output = 0; output < outputs_; ++output) {
    const double bias = rung.bias[output], top = kTopActivation;
    const double largest = std::max({bias + top * weight_sums_[output].positive,
                                     top * weight_sums_[output].negative - bias, kSafeRange});
    while (multiplier(output) * largest >= kSafeRange) ++rung.headroom;
  }
  for (int output = 0; output < outputs_; ++output) {
    int exponent;
    std::frexp(multiplier(output), &exponent);
    const int shift = rung.shifts[output] = std::min(-exponent, 24);
    const long rounded = std::lround(std::ldexp(multiplier(output), 15 + shift));
    rung.multipliers[output] = std::min<long>(rounded, kQ15One - 1);
    rung.bias[output] += (1 << shift) / 2;  // the shift then rounds to nearest
  }
  rung.unit = std::ldexp(1 / kGeluSteps, rung.headroom);
  rung.headroom = std::min(rung.headroom, 15);  // by then GELU's curve is within one unit of zero
  return rung;
}

float LinearGelu::run(const Pixels& pixels, int rung) const {
  if (!quantized_) {
    kernels_.float_product_gelu(product(pixels, nullptr));
    return 0;
  }
  const Rung& fixed = rungs_[rung];
  kernels_.int8_product_gelu(product(pixels, fixed.bias.data()),
                             {fixed.shifts.data(), fixed.multipliers.data(), fixed.headroom});
  return fixed.unit;
}

}  // namespace csi
