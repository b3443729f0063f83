// Bands to one row of frames whose channels are level, contrast, direction and shape, each ordered
// by receiver. models/motion_frames.py explains them and is the reference.
#include <algorithm>
#include <cmath>

#include "engine/stage.h"

namespace csi {
namespace {

class MotionFrames : public Stage {
 public:
  MotionFrames(const StageSpec& spec, Pipeline& pipeline)
      : Stage(pipeline),
        input_(pipeline.features()),
        hop_(spec.integer("hop", 1, input_.columns)),
        scales_(spec.integer("scales", 1, 20)),
        directed_scales_(spec.integer("directed_scales", 0, scales_)),
        noise_floor_(spec.scale("noise_floor")),
        usual_log_energy_(spec.number("usual_log_energy")),
        energy_gain_(spec.number("energy_gain")),
        direction_gain_(spec.number("direction_gain")),
        shape_gain_(spec.number("shape_gain")),
        margin_(round_up((1 << scales_) / 4, kPanel) + 2 * kPanel),
        pitch_(round_up(input_.columns, kPanel) + 2 * margin_),
        scratch_(pipeline.arena.reserve_each(std::min(pipeline.threads, input_.planes),
                                             (3.0 * input_.rows + 4) * pitch_ * sizeof(float))) {
    require(input_.element == Element::kFloat, "its input must be float");
    const int channels = input_.planes * (2 * scales_ + directed_scales_ + input_.rows);
    pipeline.current = output_ = Tensor::reserve_channels(
        pipeline.arena, {1, 1, input_.columns / hop_, channels}, Element::kFloat);
  }

  void run(Call& call) const override {
    call.team.each_part([&](int part) {
      for (int receiver = part; receiver < input_.planes; receiver += call.team.size()) {
        run_receiver(call.arena, receiver, call.at<float>(scratch_[part]) + margin_);
      }
    });
  }

 private:
  void run_receiver(char* arena, int receiver, float* scratch) const {
    const int bands = input_.rows, receivers = input_.planes;
    const auto rows = [&](int count) { return std::exchange(scratch, scratch + count * pitch_); };
    HaarArgs step{bands,   input_.columns, 1,       pitch_, rows(bands), rows(bands), rows(bands),
                  rows(1), noise_floor_,   rows(1), rows(1)};
    float* const frames = rows(1);
    float* const out = output_.at<float>(arena);
    const auto write = [&](int channel, float offset, float gain) {
      for (int frame = 0; frame < output_.columns; ++frame) {
        out[frame * output_.pixel_pitch + channel] = (frames[frame] - offset) * gain;
      }
    };

    const int first_direction = 2 * receivers * scales_;
    const int first_shape = first_direction + receivers * directed_scales_;
    for (int band = 0; band < bands; ++band) {
      const float* course = input_.at<float>(arena, band, receiver);
      std::copy_n(course, input_.columns, step.smooth + band * pitch_);
      const float mean = frame_means(course, frames);
      for (int frame = 0; frame < output_.columns; ++frame) {
        const float shape = (frames[frame] - mean) * shape_gain_;
        frames[frame] = shape / std::sqrt(1 + std::abs(shape));
      }
      write(first_shape + receiver * bands + band, 0, 1);
    }
    for (int scale = 0; scale < scales_; ++scale, step.lag *= 2) {
      if (scale == directed_scales_) step.direction = nullptr;
      kernels_.haar_step(step);
      std::swap(step.smooth, step.next_smooth);
      const float mean = frame_means(step.level, frames);
      write(receiver * scales_ + scale, usual_log_energy_, energy_gain_);
      write((receivers + receiver) * scales_ + scale, mean, energy_gain_);
      if (!step.direction) continue;
      frame_means(step.direction, frames);
      write(first_direction + receiver * directed_scales_ + scale, 0, direction_gain_);
    }
  }

  // Returns the mean of the frames. Four at a time, since one frame's sum is a serial chain.
  float frame_means(const float* values, float* frames) const {
    const int count = output_.columns, hop = hop_;
    const float per_packet = 1.0f / hop;
    for (int first = 0; first < count; first += 4) {
      const float* sources[4];
      float sums[4] = {};
      for (int i = 0; i < 4; ++i) sources[i] = values + std::min(first + i, count - 1) * hop;
      for (int k = 0; k < hop; ++k) {
        for (int i = 0; i < 4; ++i) sums[i] += sources[i][k];
      }
      for (int i = 0; i < 4; ++i) frames[first + i] = sums[i] * per_packet;
    }
    return kernels_.sum_floats(frames, count) / count;
  }

  const Tensor input_;
  const int hop_, scales_, directed_scales_;
  const float noise_floor_, usual_log_energy_, energy_gain_, direction_gain_, shape_gain_;
  const int margin_, pitch_;  // of scratch rows, with room for the slowest scale's held edges
  const std::vector<size_t> scratch_;
};

}  // namespace

std::unique_ptr<Stage> make_motion_frames(const StageSpec& spec, Pipeline& pipeline) {
  return std::make_unique<MotionFrames>(spec, pipeline);
}

}  // namespace csi
