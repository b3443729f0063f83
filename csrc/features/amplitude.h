// Amplitude features and phase steps with fixed settings, for the engine's first stage and for
// Python.
#pragma once

#include <algorithm>
#include <vector>

#include "engine/memory.h"
#include "engine/moments.h"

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
      : kernels_(kernels),
        columns_(columns.begin(), columns.end()),
        kept_(columns.size()),
        wire_columns_(wire_columns),
        remove_gain_(remove_gain),
        scaling_(scaling) {
    require(kept_ > 0, "no subcarrier is kept");
    for (const int column : columns) {
      require(column >= 0 && column < wire_columns, "a kept subcarrier is not in the window");
      if (strips_.empty() || column != strips_.back().first + strips_.back().count) {
        strips_.push_back({column, 0});
      }
      ++strips_.back().count;
    }
    find_partners();
    require(scaling != Scaling::kGiven || (strips_.size() == 1 && kept_ == wire_columns),
            "given features cannot be masked");
  }

  int kept() const { return kept_; }
  size_t scratch_bytes() const { return size_t(kept_ + 2 * kWidestVector) * kAmplitudeScratch; }
  // For the calls after run(). It is enough for run() too.
  size_t block_scratch_bytes() const {
    return size_t(std::max(kept_, wire_columns_) + 2 * kWidestVector) * kBlockScratch;
  }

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

  // Each kept column's mean and deviation over the packets, of what band_means() averages.
  bool moments(const Packets& packets, float* means, float* deviations, void* scratch) const {
    if (scaling_ != Scaling::kGiven) {
      return kernels_.log_amplitude_moments(input(packets, scratch), means, deviations);
    }
    if (!accepts(packets)) return false;
    column_moments(reinterpret_cast<const float*>(packets.data), packets.rows,
                   packets.row_bytes / ptrdiff_t{sizeof(float)}, kept_, means, deviations);
    return true;
  }

 private:
  // Columns ascend in tone, so one that comes much later is across the band's edge.
  void find_partners() {
    for (auto column = columns_.begin(); column < columns_.end(); ++column) {
      const auto stop = column + std::min<ptrdiff_t>(1 + kPhaseStepLag, columns_.end() - column);
      const int partner = (*column + kPhaseStepLag) % wire_columns_;
      partners_.push_back(std::find(column + 1, stop, partner) < stop ? partner : wire_columns_);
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
    args.packets = packets, args.strips = strips_.data(), args.strip_count = strips_.size();
    args.kept = kept_, args.remove_gain = remove_gain_, args.scaling = scaling_;
    args.columns = columns_.data(), args.partners = partners_.data(), args.scratch = scratch;
    return args;
  }

  const Kernels& kernels_;
  const std::vector<int32_t> columns_;
  const int kept_, wire_columns_;
  const bool remove_gain_;
  const Scaling scaling_;
  std::vector<ColumnStrip> strips_;
  std::vector<int32_t> partners_;
};

constexpr const char* kInvalidSamples =
    "the window holds NaN, infinity, a negative amplitude or one above 1e19";

}  // namespace csi
