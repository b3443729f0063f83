// Bands to one row of frames whose channels are persistence, direction, level, contrast and shape,
// each ordered by receiver. models/motion_frames.py explains them and is the reference.
#include <algorithm>
#include <cmath>

#include "engine/stage.h"
#include "engine/trimmed_matrix.h"

namespace csi {
namespace {

class MotionFrames : public Stage {
 public:
  MotionFrames(const StageSpec& spec, Pipeline& pipeline)
      : Stage(pipeline),
        input_(pipeline.features()),
        ratios_(spec.numbers.count("antenna_ratios") && spec.integer("antenna_ratios", 0, 1)),
        curves_(ratios_                       ? 2 * input_.rows
                : spec.arrays.count("mixing") ? spec.length("mixing")
                                              : 0),
        receivers_(input_.planes / (ratios_   ? 3
                                    : curves_ ? 2
                                              : 1)),
        hop_(spec.integer("hop", 1, input_.columns)),
        scales_(spec.integer("scales", 1, 20)),
        directed_scales_(spec.integer("directed_scales", 0, scales_)),
        noise_floor_(spec.scale("noise_floor")),
        usual_log_energy_(spec.number("usual_log_energy")),
        energy_gain_(spec.number("energy_gain")),
        least_spread_(spec.scale("least_spread")),
        turn_gain_(spec.number("turn_gain")),
        shape_gain_(spec.number("shape_gain")),
        margin_(round_up((1 << scales_) / 4, kPanel) + 2 * kPanel),
        pitch_(round_up(input_.columns, kPanel) + 2 * margin_),
        scratch_(pipeline.arena.reserve_each(
            std::min(pipeline.threads, receivers_),
            (3.0 * std::max(input_.rows, curves_) + 5) * pitch_ * sizeof(float))) {
    require(input_.element == Element::kFloat, "its input must be float");
    if (ratios_) {
      require(input_.planes % 3 == 0, "antenna ratios need three planes a receiver");
    } else if (curves_) {
      require(curves_ % 2 == 0 && input_.planes % 2 == 0, "mixing works on pairs");
      mixing_ = {spec.floats("mixing", {curves_, 2 * input_.rows}), 2 * input_.rows, 2};
      sources_ = pipeline.arena.reserve_each(receivers_, 2.0 * input_.rows * sizeof(float*));
    }
    const int channels = receivers_ * (2 * directed_scales_ + 2 * scales_ + input_.rows);
    pipeline.bands = input_;
    pipeline.frames = pipeline.current = output_ = Tensor::reserve_channels(
        pipeline.arena, {1, 1, input_.columns / hop_, channels}, Element::kFloat);
  }

  void run(Call& call) const override {
    call.team.each_part([&](int part) {
      for (int receiver = part; receiver < receivers_; receiver += call.team.size()) {
        const Work work{call.arena, receiver, call.at<float>(scratch_[part]) + margin_};
        write_shape(work);
        if (ratios_) {
          measure(work, receivers_ + receiver, 2, true);
        } else {
          measure(work, receiver, 1, !curves_);
          if (curves_) from_curves(work, call.at<const float*>(sources_[receiver]));
        }
      }
    });
  }

 private:
  struct Work {
    char* arena;
    int receiver;
    float* frames;  // one row, which the rows of the Haar transform follow
  };

  HaarArgs first_step(const Work& work, int bands, int partner) const {
    float* next = work.frames + pitch_;
    const auto rows = [&](int count) { return std::exchange(next, next + count * pitch_); };
    return {bands,       input_.columns, 1,           partner, pitch_,
            rows(bands), rows(bands),    rows(bands), rows(1), noise_floor_,
            rows(1),     rows(1),        rows(1)};
  }

  void write_shape(const Work& work) const {
    const int bands = input_.rows, count = output_.columns;
    const int first_shape = 2 * receivers_ * (directed_scales_ + scales_);
    float* const frames = work.frames;
    for (int band = 0; band < bands; ++band) {
      const float mean = frame_means(input_.at<float>(work.arena, band, work.receiver), frames);
      for (int frame = 0; frame < count; ++frame) {
        const float shape = (frames[frame] - mean) * shape_gain_;
        frames[frame] = shape / std::sqrt(1 + std::abs(shape));
      }
      write(work, first_shape + work.receiver * bands + band, 0, 1);
    }
  }

  // Level and contrast of one plane's bands, or of the complex values in two planes, and with
  // `directed` their persistence and direction too.
  void measure(const Work& work, int first_plane, int planes, bool directed) const {
    const int bands = input_.rows, count = output_.columns;
    const int first_level = 2 * receivers_ * directed_scales_;
    const int first_contrast = first_level + receivers_ * scales_;
    float* const frames = work.frames;
    HaarArgs step = first_step(work, planes * bands, planes == 1 ? 1 : bands);
    for (int row = 0; row < step.bands; ++row) {
      const int plane = first_plane + row / bands * receivers_;
      std::copy_n(input_.at<float>(work.arena, row % bands, plane), input_.columns,
                  step.smooth + row * pitch_);
    }
    for (int scale = 0; scale < scales_; ++scale) {
      if (!directed || scale == directed_scales_) step.persistence = step.direction = nullptr;
      advance(work, step, scale);
      const float mean = frame_means(step.level, frames);
      float squares = 0;
      for (int frame = 0; frame < count; ++frame) {
        squares += (frames[frame] - mean) * (frames[frame] - mean);
      }
      const float spread = std::sqrt(squares / count) * energy_gain_ + least_spread_;
      const int place = work.receiver * scales_ + scale;
      write(work, first_level + place, usual_log_energy_, energy_gain_);
      write(work, first_contrast + place, mean, energy_gain_ / spread);
    }
  }

  void from_curves(const Work& work, const float** sources) const {
    const int bands = input_.rows;
    for (int band = 0; band < bands; ++band) {
      sources[band] = input_.at<float>(work.arena, band, work.receiver);
      sources[bands + band] = input_.at<float>(work.arena, band, receivers_ + work.receiver);
    }
    HaarArgs step = first_step(work, curves_, curves_ / 2);
    step.level = nullptr;
    for (const TrimmedMatrix::Block& pair : mixing_.blocks()) {
      const float* taps = mixing_.values(pair);
      float* out = step.smooth + pair.first_row * pitch_;
      kernels_.filter_pair({sources + pair.first_column,
                            pair.columns,
                            input_.columns,
                            {taps, taps + pair.columns},
                            {out, out + pitch_}});
    }
    for (int scale = 0; scale < directed_scales_; ++scale) advance(work, step, scale);
  }

  // Takes one step of the transform, and writes its persistence and direction if it finds them.
  void advance(const Work& work, HaarArgs& step, int scale) const {
    step.lag = 1 << scale;
    kernels_.haar_step(step);
    std::swap(step.smooth, step.next_smooth);
    if (!step.direction) return;
    const int place = work.receiver * directed_scales_ + scale;
    frame_means(step.persistence, work.frames);
    write(work, place, 0, turn_gain_);
    frame_means(step.direction, work.frames);
    write(work, receivers_ * directed_scales_ + place, 0, turn_gain_);
  }

  void write(const Work& work, int channel, float offset, float gain) const {
    float* const out = output_.at<float>(work.arena) + channel;
    for (int frame = 0; frame < output_.columns; ++frame) {
      out[frame * output_.pixel_pitch] = (work.frames[frame] - offset) * gain;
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
  const bool ratios_;
  const int curves_, receivers_, hop_, scales_, directed_scales_;
  const float noise_floor_, usual_log_energy_, energy_gain_, least_spread_, turn_gain_, shape_gain_;
  const int margin_, pitch_;  // of scratch rows, with room for the slowest scale's held edges
  const std::vector<size_t> scratch_;
  std::vector<size_t> sources_;
  TrimmedMatrix mixing_;
};

}  // namespace

std::unique_ptr<Stage> make_motion_frames(const StageSpec& spec, Pipeline& pipeline) {
  return std::make_unique<MotionFrames>(spec, pipeline);
}

}  // namespace csi
