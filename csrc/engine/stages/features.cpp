// Raw samples to the network's input, padded on the right with zeros. With a `unit` it is int16.
#include <algorithm>

#include "engine/input.h"

namespace csi {
namespace {

class Features : public Stage {
 public:
  Features(const StageSpec& spec, Pipeline& pipeline)
      : Stage(pipeline),
        extractor_(open_input(spec, pipeline)),
        log_pitch_(round_up(extractor_.kept(), kWidestVector)) {
    const int receivers = pipeline.window.planes, packets = pipeline.window.rows;
    const int columns = extractor_.kept() + spec.integer("padding", 0);
    // Room for whole vectors and for the unused fourth input of a window's line.
    const int slack = std::max(log_pitch_ - columns, 0) + 2;
    const float unit = spec.numbers.count("unit") ? spec.scale("unit") : 0;
    output_ = Tensor::reserve_features(pipeline.arena, {receivers, packets, columns, 1},
                                       unit ? Element::kInt16 : Element::kFloat, slack);
    output_.unit = unit;
    const int threads = std::min(pipeline.threads, receivers);
    logs_ = pipeline.arena.reserve_each(threads, double(packets) * log_pitch_ * sizeof(float));
    scratch_ = pipeline.arena.reserve_each(threads, extractor_.scratch_bytes());
    pipeline.current = output_;
  }

  void run(Call& call) const override {
    call.team.each_part([&](int part) {
      for (int plane = part; plane < output_.planes; plane += call.team.size()) {
        if (!extractor_.run(call.window.receiver(plane), {call.at<float>(logs_[part]), log_pitch_},
                            {output_.at(call.arena, 0, plane), output_.row_pitch}, output_.unit,
                            call.at<char>(scratch_[part]))) {
          call.invalid_samples = true;
        }
      }
    });
  }

 private:
  const AmplitudeExtractor extractor_;
  const int log_pitch_;
  std::vector<size_t> logs_, scratch_;
};

}  // namespace

std::unique_ptr<Stage> make_features(const StageSpec& spec, Pipeline& pipeline) {
  return std::make_unique<Features>(spec, pipeline);
}

}  // namespace csi
