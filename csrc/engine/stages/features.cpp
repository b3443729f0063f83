// Raw samples to the network's input. With a `unit` it is int16.
//
// With `padding`, that many zeros follow each row and a border of zeros lies around each plane.
// Without, rows are only padded to kWidestVector, as general stages expect. With a `wavelet`, the
// amplitudes are denoised before they are scaled.
#include <algorithm>
#include <numeric>

#include "engine/input.h"
#include "features/wavelet.h"

namespace csi {
namespace {

// The steps of features/extract.py that follow the linear amplitudes.
class Denoising {
 public:
  Denoising(const StageSpec& spec, const Pipeline& pipeline, int kept)
      : kernels_(pipeline.kernels),
        rows_(pipeline.window.rows),
        kept_(kept),
        is_linear_(read_scaling(spec) == Scaling::kLinear),
        denoiser_(kernels_, taps(spec), spec.integer("levels"),
                  ThresholdRule(spec.integer("rule", 0, int(ThresholdRule::kNone))), rows_, kept),
        scaler_(kernels_, all_columns(), kept, false,
                is_linear_ ? Scaling::kGiven : read_scaling(spec)) {}

  double room_bytes() const { return denoiser_.room_bytes(); }
  const AmplitudeExtractor& scaler() const { return scaler_; }

  // In place, on contiguous (packets, kept).
  Packets run(float* amplitudes, char* room) const {
    const int count = rows_ * kept_;
    // Ringing beside a deep fade can undershoot zero, which has no logarithm.
    const float floor = 0.01f * kernels_.sum_floats(amplitudes, count) / count;
    denoiser_.run(amplitudes, amplitudes, room, is_linear_ ? -INFINITY : floor);
    return {reinterpret_cast<char*>(amplitudes), SampleType::kFloat32, rows_, kept_,
            ptrdiff_t(kept_ * sizeof(float))};
  }

 private:
  static std::vector<float> taps(const StageSpec& spec) {
    const Aligned<float> taps = spec.floats("wavelet", {StageSpec::kAny});
    return {taps.begin(), taps.end()};
  }

  std::vector<int> all_columns() const {
    std::vector<int> columns(kept_);
    std::iota(columns.begin(), columns.end(), 0);
    return columns;
  }

  const Kernels& kernels_;
  const int rows_, kept_;
  const bool is_linear_;
  const WaveletDenoiser denoiser_;
  const AmplitudeExtractor scaler_;
};

class Features : public Stage {
 public:
  Features(const StageSpec& spec, Pipeline& pipeline)
      : Stage(pipeline),
        extractor_(open_input(
            spec, pipeline, spec.arrays.count("wavelet") ? Scaling::kLinear : read_scaling(spec))),
        log_pitch_(round_up(extractor_.kept(), kWidestVector)) {
    const int receivers = pipeline.window.planes, packets = pipeline.window.rows;
    const int padding = spec.has("padding") ? spec.integer("padding", 0) : 0;
    const Shape shape{receivers, packets, extractor_.kept() + padding, 1};
    const float unit = spec.has("unit") ? spec.scale("unit") : 0;
    const Element element = unit ? Element::kInt16 : Element::kFloat;
    ArenaPlan& arena = pipeline.arena;
    // Room for whole vectors and for the unused fourth input of a window's line.
    const int slack = std::max(log_pitch_ - shape.columns, 0);
    output_ = spec.has("padding") ? Tensor::reserve_features(arena, shape, element, slack + 2)
                                  : Tensor::reserve_planes(arena, shape, element, slack);
    output_.unit = unit;
    const int threads = std::min(pipeline.threads, receivers);
    const double plane_bytes = double(packets) * log_pitch_ * sizeof(float);
    // Without a border, float features are scaled where they lie.
    if (unit || spec.has("padding")) logs_ = arena.reserve_each(threads, plane_bytes);
    scratch_ = arena.reserve_each(threads, extractor_.scratch_bytes());
    if (spec.arrays.count("wavelet")) {
      denoising_.emplace(spec, pipeline, extractor_.kept());
      amplitudes_ = arena.reserve_each(threads, plane_bytes);
      denoising_rooms_ = arena.reserve_each(threads, denoising_->room_bytes());
    }
    pipeline.current = output_;
  }

  void run(Call& call) const override {
    call.team.each_part([&](int part) {
      for (int plane = part; plane < output_.planes; plane += call.team.size()) {
        if (!run_plane(call, part, plane)) call.invalid_samples = true;
      }
    });
  }

 private:
  bool run_plane(const Call& call, int part, int plane) const {
    using Rows = AmplitudeExtractor::Rows;
    const Rows out{output_.at(call.arena, 0, plane), output_.row_pitch};
    const Rows logs = logs_.empty() ? out : Rows{call.at<float>(logs_[part]), log_pitch_};
    char* scratch = call.at<char>(scratch_[part]);
    const Packets packets = call.window.receiver(plane);
    if (!denoising_) return extractor_.run(packets, logs, out, output_.unit, scratch);
    float* amplitudes = call.at<float>(amplitudes_[part]);
    const Rows dense{amplitudes, extractor_.kept()};
    if (!extractor_.run(packets, dense, dense, 0, scratch)) return false;
    const Packets denoised = denoising_->run(amplitudes, call.at<char>(denoising_rooms_[part]));
    return denoising_->scaler().run(denoised, logs, out, output_.unit, scratch);
  }

  const AmplitudeExtractor extractor_;
  const int log_pitch_;
  std::optional<Denoising> denoising_;
  std::vector<size_t> logs_, scratch_, amplitudes_, denoising_rooms_;
};

}  // namespace

std::unique_ptr<Stage> make_features(const StageSpec& spec, Pipeline& pipeline) {
  return std::make_unique<Features>(spec, pipeline);
}

}  // namespace csi
