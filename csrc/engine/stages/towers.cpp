// MotionNet's vote. Each tower takes a range of the frames' channels through convolutions over time
// with ReLU, then the mean and the maximum over time through a linear head. The logits are the mean
// of the towers'. In an int8 model the convolutions are int8.
#include <algorithm>

#include "engine/float_input_linear.h"
#include "engine/stage.h"

namespace csi {
namespace {

class Convolution {
 public:
  Convolution(const StageSpec& spec, const std::string& name, Pipeline& pipeline, int frames,
              int channels)
      : radius_(spec.integer(name + ".radius", 0, 1 << 10)),
        stride_(spec.integer(name + ".stride", 1, 1 << 10)),
        input_(Tensor::reserve_channels(pipeline.arena, {1, 1, frames + 2 * radius_, channels},
                                        Element::kFloat)),
        quantized_(pipeline.arena.reserve(input_.row_pitch)),
        linear_(pipeline.kernels, spec, name, {{0}, (2 * radius_ + 1) * input_.pixel_pitch}),
        input_offsets_(
            grid_offsets(divide_up(frames, stride_), stride_ * input_.pixel_pitch, 1, 0)),
        output_offsets_(grid_offsets(output_frames(), round_up(outputs(), kPanel), 1, 0)) {}

  int outputs() const { return linear_.outputs(); }
  int output_frames() const { return input_offsets_.size(); }
  int input_pitch() const { return input_.pixel_pitch; }
  float* input(char* arena) const { return input_.at<float>(arena) + radius_ * input_pitch(); }

  void run(const Call& call, float* out) const {
    const Pixels frames{input_.at(call.arena), input_offsets_.data(), out, output_offsets_.data(),
                        output_frames()};
    linear_.run(frames, input_.row_pitch, call.at<int8_t>(quantized_), nullptr, true);
  }

 private:
  const int radius_, stride_;
  const Tensor input_;  // between `radius_` frames of zeros
  const size_t quantized_;
  const FloatInputLinear linear_;
  const std::vector<int32_t> input_offsets_, output_offsets_;
};

class Tower {
 public:
  Tower(const StageSpec& spec, const std::string& name, Pipeline& pipeline, int classes)
      : kernels_(pipeline.kernels),
        frames_(pipeline.tokens()),
        first_channel_(spec.integer(name + ".first_channel", 0, frames_.channels - 1)),
        channels_(spec.integer(name + ".channels", 1, frames_.channels - first_channel_)) {
    Shape shape{1, 1, frames_.columns, channels_};
    for (int layer = 0; layer < spec.integer(name + ".depth"); ++layer) {
      const Convolution& added = layers_.emplace_back(spec, name + "." + std::to_string(layer),
                                                      pipeline, shape.columns, shape.channels);
      shape = {1, 1, added.output_frames(), added.outputs()};
    }
    last_ = Tensor::reserve_channels(pipeline.arena, shape, Element::kFloat);
    head_weight_ = spec.floats(name + ".head.weight", {classes, 2 * shape.channels});
    head_bias_ = spec.floats(name + ".head.bias", {classes});
  }

  int pooled_size() const { return 2 * last_.channels; }

  void run(const Call& call, float* pooled, float* logits) const {
    char* arena = call.arena;
    for (int frame = 0; frame < frames_.columns; ++frame) {
      std::copy_n(frames_.at<float>(arena) + frame * frames_.pixel_pitch + first_channel_,
                  channels_, layers_[0].input(arena) + frame * layers_[0].input_pitch());
    }
    for (size_t next = 1; next <= layers_.size(); ++next) {
      layers_[next - 1].run(
          call, next < layers_.size() ? layers_[next].input(arena) : last_.at<float>(arena));
    }
    const int width = last_.channels;
    float *means = pooled, *maxima = means + width;
    std::fill_n(means, 2 * width, 0.0f);
    for (int frame = 0; frame < last_.columns; ++frame) {
      const float* values = last_.at<float>(arena) + frame * last_.pixel_pitch;
      for (int c = 0; c < width; ++c)
        means[c] += values[c], maxima[c] = std::max(maxima[c], values[c]);
    }
    for (int c = 0; c < width; ++c) means[c] /= last_.columns;
    kernels_.matrix_vector(head_weight_.data(), head_bias_.data(), head_bias_.size(), 2 * width,
                           means, logits);
  }

 private:
  const Kernels& kernels_;
  const Tensor frames_;
  const int first_channel_, channels_;
  std::vector<Convolution> layers_;
  Tensor last_;
  Aligned<float> head_weight_, head_bias_;
};

class Towers : public Stage {
 public:
  Towers(const StageSpec& spec, Pipeline& pipeline) : Stage(pipeline) {
    require(pipeline.tokens().rows == 1, "its input must be one row of frames");
    const int classes = spec.length("0.head.bias");
    for (int tower = 0; tower < spec.integer("count"); ++tower) {
      const Tower& added = towers_.emplace_back(spec, std::to_string(tower), pipeline, classes);
      require(places_.back() < StageSpec::kLargestSize, "the towers are too wide");
      places_.push_back(places_.back() + added.pooled_size());
    }
    pipeline.embedding = pooled_ = Tensor::reserve_rows(pipeline.arena, places_.back());
    votes_ = pipeline.arena.reserve_each(towers_.size(), classes * sizeof(float));
    pipeline.current = output_ = Tensor::reserve_rows(pipeline.arena, classes);
  }

  void run(Call& call) const override {
    call.team.each_part([&](int part) {
      for (size_t tower = part; tower < towers_.size(); tower += call.team.size()) {
        towers_[tower].run(call, pooled_.at<float>(call.arena, places_[tower]),
                           call.at<float>(votes_[tower]));
      }
    });
    for (int label = 0; label < output_.rows; ++label) {
      float sum = 0;
      for (const size_t vote : votes_) sum += call.at<float>(vote)[label];
      *output_.at<float>(call.arena, label) = sum / towers_.size();
    }
  }

 private:
  std::vector<Tower> towers_;
  std::vector<int> places_{0};  // where each tower's part of `pooled_` starts
  Tensor pooled_;
  std::vector<size_t> votes_;
};

}  // namespace

std::unique_ptr<Stage> make_towers(const StageSpec& spec, Pipeline& pipeline) {
  return std::make_unique<Towers>(spec, pipeline);
}

}  // namespace csi
