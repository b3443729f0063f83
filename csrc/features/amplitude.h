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
    if (scaling_ == Scaling::kGiven && packets.type != SampleType::kFloat32) return false;
    return kernels_.amplitude_features({packets, runs_.data(), int(runs_.size()), kept_,
                                        remove_gain_, scaling_, static_cast<float*>(logs.data),
                                        logs.pitch, out.data, out.pitch, unit, scratch});
  }

 private:
  const Kernels& kernels_;
  const int kept_;
  const bool remove_gain_;
  const Scaling scaling_;
  std::vector<ColumnRun> runs_;
};

constexpr const char* kInvalidSamples =
    "the window holds NaN, infinity, a negative amplitude or one above 1e19";

}  // namespace csi
