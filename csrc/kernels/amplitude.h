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
    } else {
      take_logs();
      // Next to an amplitude of 0.1 or more, epsilon is under 1e-5 of it and no root is needed.
      if (!args_.remove_gain && any_below(smallest_, 0.1f * 0.1f)) {
        add_epsilon_ = true;
        take_logs();
      }
    }
    if (any_invalid(largest_)) return false;
    choose_normalization();
    write_output();
    return true;
  }

 private:
  static constexpr int kBlockRows = 4;    // share one update of the column sums
  static constexpr int kFloatRows = 256;  // summed in float before they join the double totals

  static bool any_below(U32 bits, float limit) {
    bool found = false;
    for (int i = 0; i < kLanes; ++i) found |= bits[i] < load<uint32_t>(&limit);
    return found;
  }

  const char* packet(int row) const { return args_.packets.data + row * args_.packets.row_bytes; }
  float floor() const { return args_.remove_gain ? kRelativeFloor : kEpsilon * kEpsilon; }

  void read_rows(int first, int count) {
    const PowerReader read = power_reader(args_.packets.type);
    for (int row = 0; row < count; ++row) read(args_, packet(first + row), power_ + row * pitch_);
    const int width = width_;
    for (float *row = power_, *end = row + count * pitch_; row < end; row += pitch_) {
      if (args_.remove_gain) {
        const float factor = inverse_gain(row, args_.kept, largest_);
        for (int c = 0; c < width; c += kLanes) store(row + c, load<F32>(row + c) * factor);
      } else if (add_epsilon_) {
        for (int c = 0; c < width; c += kLanes) {
          const F32 amplitude = square_root(load<F32>(row + c)) + kEpsilon;
          store(row + c, amplitude * amplitude);
        }
      }
    }
  }

  void copy_rows() {
    for (int row = 0; row < args_.packets.rows; ++row) {
      __builtin_memcpy(args_.logs + row * args_.log_pitch, packet(row), args_.kept * sizeof(float));
    }
  }

  void take_roots() {
    const F32 lowest = splat<F32>(args_.remove_gain ? kRelativeFloor : 0.0f);
    for (int row = 0; row < args_.packets.rows; ++row) {
      read_rows(row, 1);
      for (int c = 0; c < width_; c += kLanes) {
        const F32 power = load<F32>(power_ + c);
        largest_ = max(largest_, (U32)power);
        store(args_.logs + row * args_.log_pitch + c, square_root(max(power, lowest)));
      }
    }
  }

  // Logarithms are taken relative to the first packet's, which keeps the sums of squares small.
  void take_logs() {
    const int rows = args_.packets.rows;
    read_rows(0, 1);
    for (int c = 0; c < width_; c += kLanes) {
      const F32 power = max(load<F32>(power_ + c), splat<F32>(floor()));
      F32 curve[] = {power};
      log_distance<Precise>(curve, (I32)power);
      store(origin_ + c, (U32)power + (U32)truncate(curve[0]));
    }
    for (int c = 0; c < width_; ++c) total_[c] = total_squares_[c] = 0;
    for (int row = 0; row < rows;) {
      for (int c = 0; c < width_; ++c) sums_[c] = squares_[c] = 0;
      const int stop = min(row + kFloatRows, rows);
      for (; row + kBlockRows <= stop; row += kBlockRows) log_block<kBlockRows>(row);
      for (; row < stop; ++row) log_block<1>(row);
      for (int c = 0; c < width_; ++c) total_[c] += sums_[c], total_squares_[c] += squares_[c];
    }
  }

  // Right to left, so that in densely packed rows a last vector's excess is overwritten.
  template <int Rows>
  void log_block(int first) {
    read_rows(first, Rows);
    const F32 lowest = splat<F32>(floor());
    const ptrdiff_t pitch = pitch_, log_pitch = args_.log_pitch;
    const float* const power = power_;
    const int32_t* const origins = origin_;
    float *const logs = args_.logs + first * log_pitch, *const sums = sums_,
                 *const squares = squares_;
    U32 largest = largest_, smallest = smallest_;
    for (int c = width_ - kLanes; c >= 0; c -= kLanes) {
      const I32 origin = load<I32>(origins + c);
      F32 sum = load<F32>(sums + c), square = load<F32>(squares + c);
      F32 values[Rows];
      CSI_EACH(row, Rows) {
        const U32 bits = load<U32>(power + row * pitch + c);
        largest = max(largest, bits);
        if (Precise || row == 0) smallest = min(smallest, bits - 1);  // 0 wraps, and is exact
        values[row] = (F32)max((I32)bits, (I32)lowest);
      }
      log_distance<Precise>(values, origin);
      CSI_EACH(row, Rows) {
        store(logs + row * log_pitch + c, values[row]);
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
    }
  }

  void write_output() {
    const float *const scale = scale_, *const shift = shift_;
    const int kept = args_.kept;
    for (int row = 0; row < args_.packets.rows; ++row) {
      const float* logs = args_.logs + row * args_.log_pitch;
      const auto normalized = [=](int c) {
        return load<F32>(logs + c) * load<F32>(scale + c) + load<F32>(shift + c);
      };
      if constexpr (Precise) {
        float* out = static_cast<float*>(args_.out) + row * args_.out_pitch;
        for (int c = 0; c < kept; c += kLanes) store(out + c, normalized(c));
      } else {
        int16_t* out = static_cast<int16_t*>(args_.out) + row * args_.out_pitch;
        for (int c = 0; c < kept; c += 2 * kLanes) {
          store(out + c, narrow(truncate(normalized(c)), truncate(normalized(c + kLanes))));
        }
      }
    }
  }

  const AmplitudeArgs args_;
  const int width_, pitch_;
  double *const total_, *const total_squares_;
  float *const sums_, *const squares_, *const scale_, *const shift_;
  int32_t* const origin_;
  float* const power_;  // kBlockRows rows
  bool add_epsilon_ = false;
  U32 largest_{}, smallest_ = ~U32{};
};

inline bool amplitude_features(const AmplitudeArgs& args) {
  return args.unit ? AmplitudeFeatures<false>(args).run() : AmplitudeFeatures<true>(args).run();
}

}  // namespace csi::CSI_ISA
