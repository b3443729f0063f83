// Corrects the default model's logits by a window's likeness to takes from a new site, and adds
// classes. closed_form/adaptation_stage.py explains it.
//
// The scores are the takes' vote for each known class, then each added class's detector, and last
// the gate. The gate is also appended to the embedding.
#include <algorithm>
#include <utility>

#include "engine/ridge.h"
#include "engine/stage.h"

namespace csi {
namespace {

class Adaptation : public Stage {
 public:
  Adaptation(const StageSpec& spec, Pipeline& pipeline)
      : Stage(pipeline),
        logits_(pipeline.current),
        measures_(pipeline.embedding),
        say_(spec.number("say")),
        points_(spec.length("points")),
        scores_(spec.length("biases")) {
    const std::vector<int> widths = std::exchange(pipeline.measure_widths, {});
    require(!widths.empty() && logits_.row_pitch == 1, "it must follow the site vote");
    require(scores_ > logits_.rows, "it has too few classes");
    for (const int width : widths) width_ += width;
    require(measures_.rows >= width_, "it must follow the site vote");
    origin_ = spec.floats("origin", {width_});
    scales_ = spec.floats("scales", {width_});
    biases_ = spec.floats("biases", {scores_});
    weights_ = spec.floats("weights", {scores_, int(widths.size()) * points_});

    const Aligned<float> points = spec.floats("points", {points_, width_});
    int first = 0;
    for (const int width : widths) {
      Aligned<float> rows;
      for (auto row = points.begin(); row < points.end(); row += width_) {
        rows.insert(rows.end(), row + first, row + first + width);
      }
      parts_.emplace_back(kernels_, std::move(rows), points_);
      first += width;
    }
    work_ =
        pipeline.arena.reserve((1.0 * width_ + parts_.size() * points_ + scores_) * sizeof(float));
    pipeline.embedding = embedding_ = Tensor::reserve_rows(pipeline.arena, measures_.rows + 1);
    pipeline.current = output_ = Tensor::reserve_rows(pipeline.arena, scores_ - 1);
  }

  void run(Call& call) const override {
    float *const point = call.at<float>(work_), *const likeness = point + width_;
    float* const scores = likeness + parts_.size() * points_;
    const float* const measured = measures_.at<float>(call.arena);
    float* const end = std::copy_n(measured, measures_.rows, embedding_.at<float>(call.arena));
    for (int i = 0; i < width_; ++i) point[i] = (measured[i] - origin_[i]) * scales_[i];
    const float* part = point;
    for (size_t n = 0; n < parts_.size(); part += parts_[n++].width()) {
      parts_[n].compare(part, likeness + n * points_);
    }
    kernels_.matrix_vector(weights_.data(), biases_.data(), scores_, parts_.size() * points_,
                           likeness, scores);

    const float gate = *end = std::clamp(scores[scores_ - 1], 0.0f, 1.0f);
    const float* const old = logits_.at<float>(call.arena);
    float* const logits = output_.at<float>(call.arena);
    const int known = logits_.rows;
    for (int label = 0; label < known; ++label) {
      logits[label] = gate * (say_ * old[label] + scores[label]) + (1 - gate) * old[label];
    }
    const float best = *std::max_element(logits, logits + known);
    for (int label = known; label < output_.rows; ++label) logits[label] = best + scores[label];
  }

 private:
  const Tensor logits_, measures_;
  const float say_;
  const int points_, scores_;
  int width_ = 0;
  Aligned<float> origin_, scales_, biases_, weights_;
  std::vector<Exemplars> parts_;
  size_t work_;
  Tensor embedding_;
};

}  // namespace

std::unique_ptr<Stage> make_adaptation(const StageSpec& spec, Pipeline& pipeline) {
  return std::make_unique<Adaptation>(spec, pipeline);
}

}  // namespace csi
