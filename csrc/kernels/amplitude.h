// One receiver's packets to features: amplitude, gain removal, logarithm, per-subcarrier
// normalisation (MSPoolNet equations 3-5), in two passes over the window.
#pragma once

#include "kernels/power.h"

namespace csi::CSI_ISA {

constexpr float kEpsilon = 1e-6f;  // of equations 4 and 5

// Precise is for float output; an int8 model cannot show the difference.
template <bool Precise>
class AmplitudeFeatures {
 public:
  explicit AmplitudeFeatures(const AmplitudeArgs& args)
      : args_(args),
        reader_(power_reader(args.packets.type)),
        width_(round_up(args.kept, kLanes)),
        pitch_(round_up(args.kept, kWidestVector) + kLanes),
        total_(static_cast<double*>(args.scratch)),
        total_squares_(total_ + pitch_),
        sums_(reinterpret_cast<float*>(total_squares_ + pitch_)),
        squares_(sums_ + pitch_),
        scale_(squares_ + pitch_),
        shift_(scale_ + pitch_),
        origin_(reinterpret_cast<int32_t*>(shift_ + pitch_)),
        power_(shift_ + 2 * pitch_) {}

  bool run() {
    if (args_.scaling == Scaling::kGiven) {
      copy_rows();
    } else if (args_.scaling == Scaling::kLinear) {
      take_roots();
    } else if (!take_logs()) {
      add_epsilon_ = true;
      take_logs();
    }
    if (any_invalid(largest_)) return false;
    choose_normalization();
    write_output();
    return true;
  }

 private:
  static constexpr int kBlockRows = 4;    // share one pass over what is kept for each column
  static constexpr int kFloatRows = 256;  // summed in float before they join the double totals
  static constexpr float kLargestOutput = INT16_MAX - 1;

  const char* packet(int row) const { return args_.packets.data + row * args_.packets.row_bytes; }
  float floor() const { return args_.remove_gain ? kRelativeFloor : kEpsilon * kEpsilon; }

  // Next to an amplitude of 0.1 or more, epsilon is under 1e-5 of it and no root is needed.
  bool lacks_epsilon() const {
    if (args_.remove_gain || add_epsilon_) return false;
    const U32 small = (U32)(smallest_ < (U32)splat<F32>(0.1f * 0.1f));
    return sum_lanes(to_float((I32)small)) != 0;
  }

  struct Chunk {
    float* power;  // rows of pitch_, whose inverse gains are in factors_
    int rows;
  };

  // Up to kTransposedRows packets.
  Chunk read_chunk(int first) {
    const int left = args_.packets.rows - first;
    const Chunk chunk = [&]() -> Chunk {
      if (!args_.packets.column_bytes) {
        const int rows = min(left, width_ > kWidestVector ? kBlockRows : kTransposedRows);
        for (int row = 0; row < rows; ++row) {
          reader_.packet(args_, packet(first + row), power_ + row * pitch_);
        }
        return {power_, rows};
      }
      const int repeated = max(kTransposedRows - left, 0);
      reader_.transposed(args_, packet(first - repeated), power_, pitch_);
      return {power_ + repeated * pitch_, kTransposedRows - repeated};
    }();
    for (int row = 0; row < chunk.rows && args_.remove_gain; ++row) {
      factors_[row] = inverse_gain(chunk.power + row * pitch_, args_.kept, largest_);
    }
    for (int row = 0; row < chunk.rows && add_epsilon_; ++row) {
      for (float *power = chunk.power + row * pitch_, *end = power + width_; power < end;
           power += kLanes) {
        const F32 amplitude = square_root(load<F32>(power)) + kEpsilon;
        store(power, amplitude * amplitude);
      }
    }
    return chunk;
  }

  float factor(int row) const { return args_.remove_gain ? factors_[row] : 1; }

  void copy_rows() {
    for (int row = 0; row < args_.packets.rows; ++row) {
      __builtin_memcpy(args_.logs + row * args_.log_pitch, packet(row), args_.kept * sizeof(float));
    }
  }

  void take_roots() {
    const F32 lowest = splat<F32>(args_.remove_gain ? kRelativeFloor : 0.0f);
    for (int first = 0; first < args_.packets.rows;) {
      const Chunk chunk = read_chunk(first);
      for (int row = 0; row < chunk.rows; ++row, ++first) {
        const float gain = factor(row);
        for (int c = 0; c < width_; c += kLanes) {
          const F32 power = load<F32>(chunk.power + row * pitch_ + c);
          largest_ = max(largest_, (U32)power);
          store(args_.logs + first * args_.log_pitch + c, square_root(max(power * gain, lowest)));
        }
      }
    }
  }

  // Returns false if an amplitude was so small that epsilon matters. The caller then starts again.
  bool take_logs() {
    const int rows = args_.packets.rows;
    for (int c = 0; c < width_; ++c) total_[c] = total_squares_[c] = 0;
    for (int row = 0; row < rows;) {
      for (int c = 0; c < width_; ++c) sums_[c] = squares_[c] = 0;
      for (const int stop = min(row + kFloatRows, rows); row < stop;) {
        const Chunk chunk = read_chunk(row);
        if (!row) choose_origins(chunk.power);
        args_.remove_gain ? log_chunk<true>(chunk, row) : log_chunk<false>(chunk, row);
        row += chunk.rows;
        if ((row == kTransposedRows || row == stop) && lacks_epsilon()) return false;
      }
      for (int c = 0; c < width_; ++c) total_[c] += sums_[c], total_squares_[c] += squares_[c];
    }
    return true;
  }

  // Logarithms are taken relative to the first packet's, which keeps the sums of squares small.
  void choose_origins(const float* first_power) {
    for (int c = 0; c < width_; c += kLanes) {
      const F32 power = max(load<F32>(first_power + c) * factor(0), splat<F32>(floor()));
      F32 curve[] = {power};
      log_distance<Precise>(curve, (I32)power);
      store(origin_ + c, (U32)power + (U32)truncate(curve[0]));
    }
  }

  template <bool Gain>
  void log_chunk(Chunk chunk, int first) {
    for (int row = 0; row < chunk.rows;) {
      const float* power = chunk.power + row * pitch_;
      if (row + kBlockRows <= chunk.rows) {
        log_block<kBlockRows, Gain>(power, factors_ + row, first + row);
        row += kBlockRows;
      } else {
        log_block<1, Gain>(power, factors_ + row, first + row);
        ++row;
      }
    }
  }

  // Right to left, so that in densely packed rows a last vector's excess is overwritten.
  template <int Rows, bool Gain>
  CSI_INLINE void log_block(const float* power, const float* factors, int first) {
    const F32 lowest = splat<F32>(floor());
    const int32_t* const origins = origin_;
    float *const sums = sums_, *const squares = squares_;
    const float* powers[Rows];
    float *logs[Rows], gains[Rows];
    CSI_EACH(row, Rows) {
      powers[row] = power + row * pitch_, logs[row] = args_.logs + (first + row) * args_.log_pitch;
      gains[row] = Gain ? factors[row] : 1;
      asm("" : "+r"(powers[row]), "+r"(logs[row]));  // or GCC adds the pitches anew for each vector
    }
    U32 largest = largest_, smallest = smallest_;
    for (ptrdiff_t c = width_ - kLanes; c >= 0; c -= kLanes) {
      const I32 origin = load<I32>(origins + c);
      F32 sum = load<F32>(sums + c), square = load<F32>(squares + c);
      F32 values[Rows];
      CSI_EACH(row, Rows) {
        values[row] = load<F32>(powers[row] + c);
        if constexpr (Gain) {
          values[row] *= gains[row];
        } else {
          const U32 bits = (U32)values[row];
          largest = max(largest, bits);
          if (Precise || row == 0) smallest = min(smallest, bits - 1);  // 0 wraps, and is exact
        }
        values[row] = (F32)max((I32)values[row], (I32)lowest);
      }
      log_distance<Precise>(values, origin);
      CSI_EACH(row, Rows) {
        store(logs[row] + c, values[row]);
        sum += values[row];
        square += values[row] * values[row];
      }
      store(sums + c, sum);
      store(squares + c, square);
    }
    largest_ = largest, smallest_ = smallest;
  }

  // out = log * scale + shift, per column.
  void choose_normalization() {
    const int kept = args_.kept;
    const double per_row = 1.0 / args_.packets.rows;
    const Scaling scaling = args_.scaling;
    float* __restrict scale = scale_, * __restrict shift = shift_;
    if (scaling == Scaling::kStandardized || scaling == Scaling::kCentered) {
      for (int c = 0; c < kept; ++c) {
        const double mean = total_[c] * per_row;
        const float variance = total_squares_[c] * per_row - mean * mean;
        const float deviation = __builtin_sqrtf(max(variance, 0.0f)) * kNatsPerLogUnit;
        const float divisor = scaling == Scaling::kStandardized ? deviation + kEpsilon : 1;
        // What varies by less than epsilon is float rounding in a constant column.
        scale[c] = (deviation < kEpsilon ? 0 : kNatsPerLogUnit) / divisor;
        shift[c] = -float(mean) * scale[c];
      }
    } else {
      for (int c = 0; c < kept; ++c) {
        scale[c] = scaling == Scaling::kLog ? kNatsPerLogUnit : 1;
        shift[c] = scaling == Scaling::kLog ? (origin_[c] - kBitsOfOne) * kNatsPerLogUnit : 0;
      }
    }
    // In place, what follows a row is the next row and must stay. Otherwise it is padding.
    for (int c = kept; c < pitch_; ++c) scale[c] = args_.out == args_.logs, shift[c] = 0;
    if constexpr (!Precise) {
      const float steps = 1 / args_.unit;
      for (int c = 0; c < pitch_; ++c) scale[c] *= steps, shift[c] *= steps;
      if (!fits_int16()) clamp_logs();
    }
  }

  // No logarithm is further from its origin than the root of its column's sum of squares.
  bool fits_int16() const {
    if (args_.scaling == Scaling::kGiven || args_.scaling == Scaling::kLinear) return false;
    const bool centered = args_.scaling != Scaling::kLog;
    const double per_row = centered ? 1.0 / args_.packets.rows : 0;
    int outside = 0;
    for (int c = 0; c < args_.kept; ++c) {
      const float squares = 1.001 * total_squares_[c] - total_[c] * total_[c] * per_row;
      const float room = kLargestOutput - (centered ? 0 : __builtin_fabsf(shift_[c]));
      outside |= !(squares * scale_[c] * scale_[c] < room * __builtin_fabsf(room));
    }
    return !outside;
  }

  // Normalises in a pass of its own, which the usual window is spared.
  void clamp_logs() {
    const F32 top = splat<F32>(kLargestOutput);
    for (int row = 0; row < args_.packets.rows; ++row) {
      float* logs = args_.logs + row * args_.log_pitch;
      for (int c = 0; c < width_; c += kLanes) {
        const F32 value = load<F32>(logs + c) * load<F32>(scale_ + c) + load<F32>(shift_ + c);
        store(logs + c, min(max(value, -top), top));
      }
    }
    for (int c = 0; c < args_.kept; ++c) scale_[c] = 1, shift_[c] = 0;
  }

  void write_output() {
    int row = 0;
    for (; row + kBlockRows <= args_.packets.rows; row += kBlockRows) write_block<kBlockRows>(row);
    for (; row < args_.packets.rows; ++row) write_block<1>(row);
  }

  template <int Rows>
  CSI_INLINE void write_block(int first) {
    constexpr int kVectors = Precise ? 1 : 2;
    const float *const scale = scale_, *const shift = shift_;
    const float* const logs = args_.logs + first * args_.log_pitch;
    const ptrdiff_t log_pitch = args_.log_pitch, out_pitch = args_.out_pitch;
    void* const out = args_.out;
    for (ptrdiff_t c = 0, kept = args_.kept; c < kept; c += kVectors * kLanes) {
      F32 values[Rows][kVectors];
      CSI_EACH(row, Rows) {
        CSI_EACH(v, kVectors) {
          const ptrdiff_t at = c + v * kLanes;
          values[row][v] = load<F32>(logs + row * log_pitch + at) * load<F32>(scale + at) +
                           load<F32>(shift + at);
        }
      }
      CSI_EACH(row, Rows) {
        const ptrdiff_t at = (first + row) * out_pitch + c;
        if constexpr (Precise) {
          store(static_cast<float*>(out) + at, values[row][0]);
        } else {
          // kRounder is not added to `shift`, where it would round each column's mean. That would
          // show in the logits.
          store(static_cast<int16_t*>(out) + at,
                pack_rounded(values[row][0] + kRounder, values[row][1] + kRounder));
        }
      }
    }
  }

  const AmplitudeArgs args_;
  const PowerReader reader_;
  const int width_, pitch_;
  double *const total_, *const total_squares_;
  float *const sums_, *const squares_, *const scale_, *const shift_;
  int32_t* const origin_;
  float* const power_;  // kTransposedRows rows
  float factors_[kTransposedRows];
  bool add_epsilon_ = false;
  U32 largest_{}, smallest_ = ~U32{};
};

inline bool amplitude_features(const AmplitudeArgs& args) {
  return args.unit ? AmplitudeFeatures<false>(args).run() : AmplitudeFeatures<true>(args).run();
}

}  // namespace csi::CSI_ISA
