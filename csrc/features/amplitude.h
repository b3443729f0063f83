// Amplitude features with fixed settings, for the engine's first stage and for Python.
#pragma once

#include <vector>

#include "engine/memory.h"

namespace csi {

class AmplitudeExtractor {
 public:
  // Rows of `pitch` elements.
  struct Rows {
    void* data;
    ptrdiff_t pitch;
  };

  AmplitudeExtractor(const Kernels& kernels, const std::vector<int>& columns, int wire_columns,
                     bool remove_gain, Scaling scaling)
      : kernels_(kernels), kept_(columns.size()), remove_gain_(remove_gain), scaling_(scaling) {
    require(kept_ > 0, "no subcarrier is kept");
    for (const int column : columns) {
      require(column >= 0 && column < wire_columns, "a kept subcarrier is not in the window");
      if (runs_.empty() || column != runs_.back().first + runs_.back().count) {
        runs_.push_back({column, 0});
      }
      ++runs_.back().count;
    }
    require(scaling != Scaling::kGiven || (runs_.size() == 1 && kept_ == wire_columns),
            "given features cannot be masked");
  }

  int kept() const { return kept_; }
  size_t scratch_bytes() const { return size_t(kept_ + 2 * kWidestVector) * kAmplitudeScratch; }

  // The output is int16 in steps of `unit`, or float where that is 0.
  // False when a kept sample is not a valid number.
  bool run(const Packets& packets, Rows logs, Rows out, float unit, void* scratch) const {
    AmplitudeArgs args = input(packets, scratch);
    args.logs = static_cast<float*>(logs.data), args.log_pitch = logs.pitch;
    args.out = out.data, args.out_pitch = out.pitch, args.unit = unit;
    return accepts(packets) && kernels_.amplitude_features(args);
  }

  // `bands` needs all but its `amplitude`.
  bool band_means(const Packets& packets, BandArgs bands, void* scratch) const {
    bands.amplitude = input(packets, scratch);
    return accepts(packets) && kernels_.band_means(bands);
  }

 private:
  bool accepts(const Packets& packets) const {
    return scaling_ != Scaling::kGiven || packets.type == SampleType::kFloat32;
  }

  AmplitudeArgs input(const Packets& packets, void* scratch) const {
    AmplitudeArgs args{};
    args.packets = packets, args.runs = runs_.data(), args.run_count = runs_.size();
    args.kept = kept_, args.remove_gain = remove_gain_, args.scaling = scaling_;
    args.scratch = scratch;
    return args;
  }

  const Kernels& kernels_;
  const int kept_;
  const bool remove_gain_;
  const Scaling scaling_;
  std::vector<ColumnRun> runs_;
};

constexpr const char* kInvalidSamples =
    "the window holds NaN, infinity, a negative amplitude or one above 1e19";

}  // namespace csi
