// The Viterbi search behind events/decoder.py, which explains it.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

namespace csi {

// The states are the classes, then `unknown`, then rest. Times are ticks.
struct SegmentModel {
  std::vector<double> changes;            // (from, to): the score of a change of state
  std::vector<double> usual, deviations;  // of each state's length, and of its logarithm
  int64_t window;
  double evidence;  // how many observations a window's length of answers counts as
  double delay;     // how long a boundary stays open
};

struct Segment {
  int state;
  int64_t start, stop;
  double confidence;  // the mean of the windows that have its state
};

class SegmentSearch {
 public:
  // The probability given to anything that training or the network rules out. Every change of state
  // also pays its logarithm.
  static constexpr double kSurprise = 0.1;

  explicit SegmentSearch(SegmentModel model);

  int classes() const { return states_ - 2; }

  // A window's answer, which stands for the ticks from the last `stop` to this one.
  // `probabilities` has one for each class, or is null.
  std::vector<Segment> push(int64_t stop, int state, double confidence, const float* probabilities);
  // Call it after a last push.
  std::vector<Segment> finish(int64_t end);
  // The state under way, as far as can be told yet.
  int likely() const;

 private:
  static constexpr int64_t kOpen = INT64_MAX;

  struct Step {
    int64_t start, stop;
    std::vector<double> evidence;  // for each state
    int state;                     // the window's own answer
    double confidence;
  };
  // A path remembers only its first segment.
  struct Path {
    double score;
    int first_state = 0;
    int64_t first_stop = kOpen;
  };
  // The paths whose last segment starts at one tick, by that segment's state.
  struct Row {
    int64_t start;
    std::vector<Path> paths;
  };
  struct Best {
    const Row* row;
    int state;
    const Path& path() const { return row->paths[state]; }
  };
  struct Votes {
    double windows = 0, confidences = 0;
  };

  int unknown() const { return states_ - 2; }
  int rest() const { return states_ - 1; }
  void restart(int64_t start, const double* scores);
  void extend(Step step);
  Row branch(int64_t tick) const;
  double length_score(const Row& row, int state, double log_length) const;
  Best best() const;
  std::vector<Segment> settle(double until);
  Segment segment(int state, int64_t stop) const;

  const SegmentModel model_;
  const int states_;
  std::deque<Step> steps_;        // since the settled boundary, as far as memory reaches
  std::vector<Row> rows_;         // the first starts at the settled boundary
  std::vector<Votes> forgotten_;  // the windows that have left `steps_`, by their answers
};

}  // namespace csi
