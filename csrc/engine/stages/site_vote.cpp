// Kernel ridge classifiers vote beside the towers: one on each tower's embedding, and two for each
// receiver as far as its static channel is one that training saw. models/site_vote.py explains it
// and is the reference.
//
// The embedding becomes all that the classifiers see: the towers' embedding, each receiver's motion
// and each one's static channel. Last comes the mean of the receivers' familiarities.
#include <algorithm>
#include <cmath>

#include "engine/moments.h"
#include "engine/ridge.h"
#include "engine/stage.h"
#include "engine/trimmed_matrix.h"

namespace csi {
namespace {

class KernelRidge {
 public:
  KernelRidge(const StageSpec& spec, const std::string& name, Pipeline& pipeline, int inputs,
              int classes)
      : kernels_(pipeline.kernels),
        inputs_(inputs),
        exemplars_(spec.length(name + ".exemplars")),
        origin_(spec.floats(name + ".origin", {inputs})),
        whitening_(spec.floats(name + ".whitening", {inputs, inputs}), inputs, kPanel, kPanel),
        points_(kernels_, spec.floats(name + ".exemplars", {exemplars_, inputs}), exemplars_),
        weights_(spec.floats(name + ".weights", {classes, exemplars_})),
        zeros_(std::max(inputs, classes)),
        work_(pipeline.arena.reserve((2.0 * inputs + exemplars_) * sizeof(float))) {}

  // Returns the distance to the nearest exemplar.
  float run(const Call& call, const float* input, float* scores) const {
    float *const x = call.at<float>(work_), *const whitened = x + inputs_;
    float* const likeness = whitened + inputs_;
    for (int i = 0; i < inputs_; ++i) x[i] = input[i] - origin_[i];
    for (const TrimmedMatrix::Block& block : whitening_.blocks()) {
      kernels_.matrix_vector(whitening_.values(block), zeros_.data(), block.rows, block.columns,
                             x + block.first_column, whitened + block.first_row);
    }
    const float nearest = points_.compare(whitened, likeness);
    kernels_.matrix_vector(weights_.data(), zeros_.data(), weights_.size() / exemplars_, exemplars_,
                           likeness, scores);
    return nearest;
  }

 private:
  const Kernels& kernels_;
  const int inputs_, exemplars_;
  const Aligned<float> origin_;
  const TrimmedMatrix whitening_;
  const Exemplars points_;
  const Aligned<float> weights_, zeros_;
  const size_t work_;
};

class SiteVote : public Stage {
 public:
  SiteVote(const StageSpec& spec, Pipeline& pipeline)
      : Stage(pipeline),
        towers_(pipeline.current),
        embedding_(pipeline.embedding),
        bands_(pipeline.bands),
        profile_(pipeline.profile),
        frames_(pipeline.frames),
        votes_of_site_(spec.scale("votes_of_site")),
        embedding_weight_(spec.number("embedding_weight")),
        static_weight_(spec.number("static_weight")),
        motion_weight_(spec.number("motion_weight")),
        octaves_(spec.integer("octaves", 0, 20)),
        noise_floor_(spec.scale("noise_floor")) {
    require(towers_.row_pitch == 1 && profile_.planes && frames_.planes,
            "its input must be logits, after a profile and frames");
    const int receivers = profile_.planes, classes = towers_.rows;
    require(bands_.columns >> octaves_ > 0 && bands_.planes >= receivers,
            "the bands are too few or too short");
    own_ = frames_.channels / receivers;
    reach_ = spec.floats("reach", {receivers});
    for (const float channel : spec.floats("channels", {receivers, own_})) {
      require(channel >= 0 && channel < frames_.channels, "a channel is out of range");
      channels_.push_back(channel);
    }
    motion_width_ = profile_.columns + 2 * own_ + octaves_ * bands_.rows;
    for (int receiver = 0; receiver < receivers; ++receiver) {
      const std::string name = std::to_string(receiver);
      static_.emplace_back(spec, "static." + name, pipeline, profile_.columns, classes);
      motion_.emplace_back(spec, "motion." + name, pipeline, motion_width_, classes);
    }
    const int towers = spec.integer("towers");
    require(embedding_.rows >= towers && embedding_.rows % towers == 0, "the towers differ");
    for (int tower = 0; tower < towers; ++tower) {
      of_towers_.emplace_back(spec, "embedding." + std::to_string(tower), pipeline,
                              embedding_.rows / towers, classes);
    }
    pipeline.measure_widths = {embedding_.rows, receivers * motion_width_,
                               receivers * profile_.columns};
    pipeline.embedding = measures_ = Tensor::reserve_rows(
        pipeline.arena, embedding_.rows + receivers * (motion_width_ + profile_.columns) + 1);
    moments_ = pipeline.arena.reserve(2.0 * frames_.channels * sizeof(float));
    courses_ = pipeline.arena.reserve(2.0 * bands_.columns * sizeof(float));
    scores_ = pipeline.arena.reserve(2.0 * classes * sizeof(float));
    pipeline.current = output_ = Tensor::reserve_rows(pipeline.arena, classes);
  }

  void run(Call& call) const override {
    const int receivers = profile_.planes, bands = profile_.columns, classes = output_.rows;
    float *const means = call.at<float>(moments_), *const spreads = means + frames_.channels;
    column_moments(frames_.at<float>(call.arena), frames_.columns, frames_.pixel_pitch,
                   frames_.channels, means, spreads);
    float *const logits = output_.at<float>(call.arena), *const scores = call.at<float>(scores_);
    std::copy_n(towers_.at<float>(call.arena), classes, logits);
    const int towers = of_towers_.size(), width = embedding_.rows / towers;
    for (int tower = 0; tower < towers; ++tower) {
      of_towers_[tower].run(call, embedding_.at<float>(call.arena, tower * width), scores);
      for (int label = 0; label < classes; ++label) {
        logits[label] += embedding_weight_ / towers * scores[label];
      }
    }
    float* const motions = std::copy_n(embedding_.at<float>(call.arena), embedding_.rows,
                                       measures_.at<float>(call.arena));
    float* const statics = motions + receivers * motion_width_;
    float& familiarity = statics[receivers * bands] = 0;
    float votes = 1;
    for (int receiver = 0; receiver < receivers; ++receiver) {
      float *const still = statics + receiver * bands, *const motion =
                                                           motions + receiver * motion_width_;
      std::copy_n(profile_.at<float>(call.arena, 0, receiver), bands, still);
      float* x = std::copy_n(profile_.at<float>(call.arena, 1, receiver), bands, motion);
      for (int i = 0; i < own_; ++i) {
        const int channel = channels_[receiver * own_ + i];
        x[i] = means[channel], x[own_ + i] = spreads[channel];
      }
      write_spectra(call, receiver, x + 2 * own_);
      const float nearest = static_[receiver].run(call, still, scores);
      motion_[receiver].run(call, motion, scores + classes);
      const float familiar = std::min(reach_[receiver] / nearest, 1.0f);
      familiarity += familiar / receivers;
      const float say = std::pow(familiar, 8.0f) / receivers;
      for (int label = 0; label < classes; ++label) {
        logits[label] +=
            say * (static_weight_ * scores[label] + motion_weight_ * scores[classes + label]);
      }
      votes += votes_of_site_ * say;
    }
    for (int label = 0; label < classes; ++label) logits[label] /= votes;
  }

 private:
  // (octaves, bands) of log energies.
  void write_spectra(const Call& call, int receiver, float* out) const {
    float* const halved = call.at<float>(courses_);
    float* __restrict const squares = halved + bands_.columns;
    for (int band = 0; band < bands_.rows; ++band) {
      const float* course = bands_.at<float>(call.arena, band, receiver);
      for (int octave = 0, length = bands_.columns; octave < octaves_; ++octave, length /= 2) {
        for (int t = 0; t < length - 1; ++t) {
          squares[t] = (course[t + 1] - course[t]) * (course[t + 1] - course[t]);
        }
        const float energy = kernels_.sum_floats(squares, length - 1) / (length - 1);
        out[octave * bands_.rows + band] = std::log(energy + noise_floor_);
        for (int t = 0; t < length / 2; ++t) squares[t] = (course[2 * t] + course[2 * t + 1]) / 2;
        std::copy_n(squares, length / 2, halved);
        course = halved;
      }
    }
  }

  const Tensor towers_, embedding_, bands_, profile_, frames_;
  const float votes_of_site_, embedding_weight_, static_weight_, motion_weight_;
  const int octaves_;
  const float noise_floor_;
  int own_;                    // how many of the frames' channels a receiver has
  std::vector<int> channels_;  // which they are
  Aligned<float> reach_;
  std::vector<KernelRidge> of_towers_, static_, motion_;
  int motion_width_;  // of one receiver's measures of motion
  Tensor measures_;
  size_t moments_, courses_, scores_;
};

}  // namespace

std::unique_ptr<Stage> make_site_vote(const StageSpec& spec, Pipeline& pipeline) {
  return std::make_unique<SiteVote>(spec, pipeline);
}

}  // namespace csi
