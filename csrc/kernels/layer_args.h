// The arguments of the kernels behind the general stages. All of them see memory as pixels, each
// with an offset from a table and a strip of channels.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace csi {

enum class Element { kInt8 = 1, kInt16 = 2, kFloat = 4 };  // numbered by their bytes

struct Quantization {
  float scale;  // value = scale * (stored - zero_point)
  int zero_point;
};

// Channel c of pixel p is at offsets[p] + c * step. A step of 0 repeats one value.
struct Operand {
  const void* data;  // null: there is none
  const int32_t* offsets;
  int step;
  Element element;
  Quantization grid;  // unless it is float
};

// Channels are contiguous, and nothing beyond them is written.
struct Target {
  void* data;
  const int32_t* offsets;
  bool is_int8;
  bool is_plain;           // float without limits, or int8 with `steps` of 1 and a `zero` of 0
  float steps, zero;       // stored = value * steps + zero, rounded down
  int8_t lowest, highest;  // where Output's limits lie on this grid
};

enum class Activation {
  kClamp,
  kLeakyRelu,
  kGelu,
  kSilu,
  kSigmoid,
  kTanh,
  kHardswish,
  kExp,
  kLog,
  kSqrt,
  kAbs,
};

// What every general stage ends in: activation(value + addend) * gate + bypass, written to each
// target. Only an activation other than kClamp can have a gate or a bypass.
struct Output {
  static constexpr int kMostTargets = 4;

  int channels;
  Operand addend, gate, bypass;
  Activation activation;
  float lowest, highest;  // of kClamp; infinite otherwise
  float slope;            // of kLeakyRelu
  int target_count;
  Target targets[kMostTargets];
};

enum class Operation { kMultiply, kDivide, kMaximum };

struct ElementwiseArgs {
  Operand first, second;  // without a second, the first is the value
  Operation operation;
};

// The maximum or the sum of what lies at each tap's offset from the pixel.
struct WindowArgs {
  Operand input;  // float; a maximum may also be of contiguous int8
  const int32_t* taps;
  int tap_count;
  bool maximum;
  float factor;                 // of a plain sum
  const float *weights, *bias;  // [tap][pitch] and [pitch] in a depthwise convolution, or null
  int pitch;
};

struct RowNormArgs {
  Operand input;  // contiguous floats
  const float *weight, *bias;
  float epsilon;
};

// The weights of a product, laid out as in Product, and what turns its sums into values.
struct Matrix {
  bool is_int8;
  bool bounded;          // by kWeightSumBound; else each weight is within kLargestUnboundedWeight
  const int32_t* quads;  // the offset, from the pixel, of each four inputs
  int groups, panels;
  const void* weights;
  const void* first_sums;        // int32 or float, per channel
  const float *scales, *shifts;  // int8: value = sum * scale + shift
};
constexpr int kLargestUnboundedWeight = 63;

struct LayerProduct {
  Matrix matrix;
  const void* input;
  const int32_t* offsets;
  const float* gains;  // one for each pixel's values, or null
};

// Makes a Matrix of activations: attention's keys, which are the channels of its first product, or
// its values, which are the inputs of its second.
struct PackArgs {
  Operand source;  // contiguous floats
  int pixels, channels;
  bool pixels_are_inputs;
  float factor;
  bool is_int8;
  int zero_point;  // of the int8 that will be multiplied
  void* weights;
  int32_t* first_sums;      // these three for int8
  float *scales, *scratch;  // the scratch holds one panel
};

// exp(score - the row's highest), in place or as int8 activations, and one over each row's sum.
struct SoftmaxArgs {
  float* scores;
  int rows, pitch;
  int8_t* bytes;  // or null
  float* gains;
};

// An LSTM or a GRU, with the gates in PyTorch's order and each padded to `pitch`.
struct RecurrentArgs {
  Matrix matrix;  // from the state to the gates
  bool is_lstm;
  int steps, pitch;
  const float* inputs;  // the input's part of the gates
  const int32_t* offsets;
  Target state;    // the int8 copy that the matrix reads, if it is int8
  float* scratch;  // 5 * pitch
  float* states;   // (1 + steps, pitch), of which the first are zeros
};

}  // namespace csi
