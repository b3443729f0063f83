// What the engine may ask of an ISA's kernels: plain argument structs and a table of functions.
// A *strip* is any stretch of elements that are contiguous in memory.
// Kernels check nothing and allocate nothing. Offsets and pitches count elements unless named so.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "cycles/warp_args.h"
#include "kernels/layer_args.h"

namespace csi {

// The most elements in any ISA's vector. Buffers that kernels run over by whole vectors end in
// this much slack.
constexpr int kWidestVector = 64;

// Quantised activations are int8 values from 0 to kTopActivation. The unused sign bit makes them
// the same to x86's unsigned and ARM's signed instructions.
constexpr int kTopActivation = 127;

// ---- Amplitude features and phase steps

constexpr int kPhaseStepLag = 8;  // wire columns from a subcarrier to its partner

enum class SampleType { kInt16Pairs, kComplex64, kComplex128, kFloat32, kFloat64, kFloat16 };
enum class Scaling { kStandardized, kCentered, kLog, kLinear, kGiven };  // kGiven: features already

struct ColumnStrip {
  int first, count;
};

// One receiver's packets, as the caller holds them.
struct Packets {
  const char* data;
  SampleType type;
  int rows, columns;
  ptrdiff_t row_bytes;
  // Set where a column's samples are contiguous and a row's are not, which takes kTransposedRows
  // rows or more. Only amplitude_features reads such packets, or those in half precision.
  ptrdiff_t column_bytes = 0;
};
constexpr int kTransposedRows = 16;

struct AmplitudeArgs {
  Packets packets;
  const ColumnStrip* strips;  // the columns to keep, in order
  int strip_count, kept;
  // The same one by one, and each one's partner; `packets.columns` stands for none.
  const int32_t *columns, *partners;
  bool remove_gain;
  Scaling scaling;
  // `kept` values a row. Float output may be the same memory, and the pitch may be just `kept`.
  float* logs;
  ptrdiff_t log_pitch;
  void* out;
  ptrdiff_t out_pitch;
  float unit;     // of int16 output; 0 for float output
  void* scratch;  // kAmplitudeScratch bytes for each of kept + 2 * kWidestVector columns
};
constexpr int kAmplitudeScratch = 112;
// Phase steps, band means and moments need this much instead, and count wire columns if more.
constexpr int kBlockScratch = 5 * kWidestVector;

// Means over bands of neighbouring kept columns, written time last. The features are the log
// amplitude with the gain removed, or given. Only the samples, columns and scratch are read from
// `amplitude`.
struct BandArgs {
  AmplitudeArgs amplitude;
  int first, width, count;
  float* out;    // (count, packets), with slack for a whole vector
  float* steps;  // the same for the phase steps, or null
  ptrdiff_t out_pitch;
};

// Of two antennas whose packets lie alike. `amplitude` is read as in BandArgs.
struct RatioArgs {
  AmplitudeArgs amplitude;
  const char* partner;
  float *balance, *turn;  // (packets, kept)
};

// ---- One step of an undecimated Haar transform over (bands, packets), and what it shows of motion

struct HaarArgs {
  int bands, packets, lag;
  int partner;      // direction compares each band with the one this far above it
  ptrdiff_t pitch;  // rows have room for lag / 2 values and two vectors on each side
  float* smooth;    // its edges are extended in place
  float *next_smooth, *change, *energy;  // energy is one row
  float noise_floor;
  float* level;                    // log energy, or null
  float *persistence, *direction;  // or both null
};

// ---- Matrix product: out[pixel][channel] = sum over groups of inputs x weights

constexpr int kPanel = 16;        // output channels are packed and padded in panels of this many
constexpr int kGroup = 16;        // inputs are taken in strips of this many, or in windows
constexpr int kWindowGroup = 12;  // a window is 3 lines of 3 inputs, each padded to 4

// In every group, and separately for the inputs 0 and 1 and the inputs 2 and 3 of its quads, the
// positive int8 weights sum to at most this and so do the negative ones. Eight products then fit
// int16, which CPUs without a dot-product instruction need to be both quick and exact.
constexpr int kWeightSumBound = INT16_MAX / kTopActivation;

struct Pixels {
  const void* input;
  const int32_t* input_offsets;
  void* output;
  const int32_t* output_offsets;
  int pixels;
};

struct Product : Pixels {
  const int32_t* group_offsets;  // from the pixel
  int groups;
  ptrdiff_t window_pitch;  // between a window's lines; 0 when the groups are strips
  const void* weights;     // [panel][input / step][kPanel][step]; step is 1 for float
  int panels;
  const void* bias;  // int32 or float, as the sums are
};

// GELU after an int8 layer, in 16-bit fixed point so that every ISA gives the same result.
// Its argument is ((sum >> shift) * multiplier) >> 15, in units of 2^headroom / kGeluSteps, as is
// its int16 output.
constexpr double kGeluSteps = 8653.2;
struct FixedGelu {
  const int32_t* shifts;  // per channel
  const int32_t* multipliers;
  int headroom;
};

// out = start + gain * scale * sum. `start` is laid out as `out` is and may be the same
// memory.
struct Accumulation {
  const float* scales;  // per channel; null for float sums
  const float *gains, *start;
  int gain_step, start_step;  // 1, or 0 to use the first gain or the first vectors throughout
};

// ---- Token maps: float, (rows, columns, channels), with the channels padded to kPanel by zeros

struct NormArgs {
  const float* input;
  int tokens, channels, pitch;
  const float *weight, *bias;
  float* out;
};

struct DepthwiseArgs {
  const float* input;  // inside a border of zeros that is one token wide
  int rows, columns, pitch;
  const float *weights, *bias;  // [3][3][pitch], [pitch]
  float* out;
};

struct PoolArgs {
  const float* input;
  int rows, columns, channels, radius;  // any channel count, unpadded
  float* out;
};

// ---- Two FIR filters over the same sources: out[k][i] = sum over j of taps[k][j] * sources[j][i]

struct FilterPair {
  const float* const* sources;
  int tap_count, length;
  const float* taps[2];
  float* out[2];
};

struct Kernels {
  const char* isa;
  int weight_step;
  bool (*amplitude_features)(const AmplitudeArgs&);  // false: a sample was not a valid number
  void (*phase_steps)(const AmplitudeArgs&);         // to `out`, in float
  void (*antenna_ratios)(const RatioArgs&);
  bool (*band_means)(const BandArgs&);
  // Each kept column's, over the packets and with the gain removed. Both have a vector of slack.
  bool (*log_amplitude_moments)(const AmplitudeArgs&, float* means, float* deviations);
  void (*haar_step)(const HaarArgs&);
  void (*int8_product_gelu)(const Product&, const FixedGelu&);
  void (*int8_product)(const Product&, const Accumulation&);
  void (*float_product_gelu)(const Product&);
  void (*float_product)(const Product&, const Accumulation&);
  void (*matrix_vector)(const float* matrix, const float* bias, int rows, int columns,
                        const float* input, float* out);
  void (*quantize)(const float* input, int count, Quantization, int8_t* out);  // whole vectors
  int (*largest_value)(const int16_t* input, int count, bool magnitudes);
  // The results must be valid activations.
  void (*requantize)(const int16_t* input, int count, int16_t multiplier_q15, int8_t zero_point,
                     int8_t* out);
  float (*sum_floats)(const float* input, int count);
  int32_t (*sum_activations)(const int8_t* input, int count);
  void (*sum_planes)(const float* input, int planes, ptrdiff_t pitch, int count, float* out);
  // `streamed` is for results that are too large to stay in the caches.
  void (*multiply_floats)(const float* input, const float* factors, int count, bool streamed,
                          float* out);
  void (*transpose)(const float* input, int rows, int columns, float* out);
  void (*layer_norm)(const NormArgs&);
  void (*depthwise_hardswish)(const DepthwiseArgs&);
  void (*average_pool)(const PoolArgs&);
  void (*filter_pair)(const FilterPair&);
  // These take the pixels from `first` up to `stop`.
  void (*layer_product)(const LayerProduct&, const Output&, int first, int stop);
  void (*elementwise)(const ElementwiseArgs&, const Output&, int first, int stop);
  void (*reduce_windows)(const WindowArgs&, const Output&, int first, int stop);
  void (*normalize_rows)(const RowNormArgs&, const Output&, int first, int stop);
  void (*pack_activations)(const PackArgs&);
  void (*softmax_rows)(const SoftmaxArgs&);
  void (*recur)(const RecurrentArgs&);
  BestPath (*warp_step)(const WarpArgs&);
};

}  // namespace csi
