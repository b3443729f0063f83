// Following taught motions frame by frame: a Viterbi search over every point of every template, and
// one more state, the background, which stands for rest and for all that is untaught.
#pragma once

#include <deque>
#include <vector>

#include "cycles/trellis.h"
#include "kernels/api.h"

namespace csi {

// The frames from `start` up to `stop` went along a template, as far as `point`.
struct Passage {
  int motion = -1;  // none
  int point = 0;
  int64_t start = 0, stop = 0;
  bool lapped = false;  // it began as the same endless motion ended
};

class Follower {
 public:
  // Endless motions lead from their last point to their first, and may be joined at any point.
  // A passage waits for at most `patience` frames to be settled.
  Follower(const Kernels& kernels, const std::vector<Vectors>& templates,
           const std::vector<bool>& endless, int patience);

  // Returns the passages that these frames have settled, in order.
  std::vector<Passage> push(Vectors frames, const bool* still);

  // Settle everything, with the passage under way as it stands, and go on from the background.
  std::vector<Passage> settle();

  const char* isa() const { return kernels_.isa; }
  Passage leader() const { return leader_; }  // under way on the best path
  bool has_unsettled() const { return !unsettled().empty(); }

 private:
  struct Motion {
    Trellis trellis;
    bool endless;
    int junction;  // its place in a frame's history, if it is endless
    BestPath best{kUnreached, 0};
  };

  void step(const float* frame, bool still);
  void settle_due(std::vector<Passage>& settled);
  bool has_rival(const Passage& passage);
  void close(const Passage& passage, std::vector<Passage>& settled);
  Passage passage_to(int motion, int point);
  Passage previous(const Passage& passage) const;
  std::vector<Passage> unsettled() const;

  const Kernels& kernels_;
  std::vector<Motion> motions_;
  int dimensions_, patience_, junctions_ = 1;
  int64_t now_ = 0, settled_until_ = 0;
  float shift_ = 0;              // the background's score, which the next step takes off all others
  Passage leader_, background_;  // the latter is the last passage of the background's path
  // For each recent frame: `background_`, and the passage that had just ended each endless motion.
  std::deque<Passage> history_;
};

}  // namespace csi
