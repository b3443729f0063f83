// Amplitude features and phase steps with fixed settings, for the engine's first stage and for
// Python.
#pragma once

#include <algorithm>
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
    find_partners(columns, wire_columns);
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

  // The samples are not checked for NaN, which run() finds.
  void phase_steps(const Packets& packets, Rows out, void* scratch) const {
    require(is_complex(packets), "phase steps need complex samples");
    AmplitudeArgs args = input(packets, scratch);
    args.out = out.data, args.out_pitch = out.pitch;
    kernels_.phase_steps(args);
  }

  // False unless the samples are complex. As above, they are not checked for NaN.
  bool antenna_ratios(const Packets& own, const Packets& partner, float* balance, float* turn,
                      void* scratch) const {
    if (!is_complex(own)) return false;
    kernels_.antenna_ratios({input(own, scratch), partner.data, balance, turn});
    return true;
  }

  // Of values that are features already, (packets, kept).
  void plain_band_means(const float* values, int packets, BandArgs bands, void* scratch) const {
    const ptrdiff_t row_bytes = kept_ * sizeof(float);
    const char* data = reinterpret_cast<const char*>(values);
    bands.amplitude = input({data, SampleType::kFloat32, packets, kept_, row_bytes}, scratch);
    bands.amplitude.scaling = Scaling::kGiven;
    kernels_.band_means(bands);
  }

  // `bands` needs all but its `amplitude`.
  bool band_means(const Packets& packets, BandArgs bands, void* scratch) const {
    bands.amplitude = input(packets, scratch);
    return accepts(packets) && (!bands.steps || is_complex(packets)) && kernels_.band_means(bands);
  }

 private:
  // Columns ascend in tone, so one that comes much later is across the band's edge.
  void find_partners(const std::vector<int>& columns, int wire_columns) {
    auto column = columns.begin();
    for (const ColumnRun& run : runs_) {
      for (const auto last = column + run.count; column < last; ++column) {
        const auto stop = column + std::min<ptrdiff_t>(1 + kPhaseStepLag, columns.end() - column);
        const int partner = (*column + kPhaseStepLag) % wire_columns;
        has_partner_.push_back(-(std::find(column + 1, stop, partner) < stop));
      }
      has_partner_.resize(has_partner_.size() + kWidestVector / sizeof(float));
    }
  }

  static bool is_complex(const Packets& packets) {
    return packets.type == SampleType::kInt16Pairs || packets.type == SampleType::kComplex64 ||
           packets.type == SampleType::kComplex128;
  }

  bool accepts(const Packets& packets) const {
    return scaling_ != Scaling::kGiven || packets.type == SampleType::kFloat32;
  }

  AmplitudeArgs input(const Packets& packets, void* scratch) const {
    AmplitudeArgs args{};
    args.packets = packets, args.runs = runs_.data(), args.run_count = runs_.size();
    args.kept = kept_, args.remove_gain = remove_gain_, args.scaling = scaling_;
    args.has_partner = has_partner_.data(), args.scratch = scratch;
    return args;
  }

  const Kernels& kernels_;
  const int kept_;
  const bool remove_gain_;
  const Scaling scaling_;
  std::vector<ColumnRun> runs_;
  std::vector<int32_t> has_partner_;
};

constexpr const char* kInvalidSamples =
    "the window holds NaN, infinity, a negative amplitude or one above 1e19";

}  // namespace csi
