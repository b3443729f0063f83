// Following taught programs frame by frame: a Viterbi beam search over the points of their
// templates, and one more state, the background, which stands for rest and for all that is
// untaught.
#pragma once

#include <deque>
#include <vector>

#include "cycles/warp_args.h"
#include "kernels/api.h"

namespace csi {

constexpr int kPointsPerFrame = 2;  // at a template's own speed
constexpr int32_t kBackground = -1;

// What a path may do at a point. A rest is a wait between two motions.
enum PointKind : uint8_t { kMoving, kWait, kRest };

// Where a path may leave the background.
enum class Entry {
  kOnce,     // it begins at the first point with the first frame, and never again
  kAtStart,  // at the start of a template
  kAnywhere  // also in mid-cycle, at a cost
};

// (count, dimensions), contiguous.
struct Vectors {
  const float* data;
  int count, dimensions;
  const float* row(int index) const { return data + ptrdiff_t{index} * dimensions; }
};

// What became of one frame.
struct Step {
  int32_t point;  // or kBackground
  float gain;
};

struct FollowerSettings {
  float forgetting, weight;  // as in `WarpArgs`
  float quiet;               // a squared error that noise makes; no path joins to explain less
  Entry entry;
};

// What `values` add to their own recent level, and zero where they were not `heard`, which has a
// flag for each row and receiver. The receivers share the dimensions equally.
void high_pass(Vectors values, const bool* heard, int receivers, float forgetting, float* out);

class Follower {
 public:
  // The templates lie end to end in `points`, and have these `lengths`.
  Follower(const Kernels& kernels, Vectors points, const float* floors, const uint8_t* kinds,
           const std::vector<int>& lengths, FollowerSettings settings);

  // Returns the frames that are now decided, in order.
  std::vector<Step> push(Vectors frames, const bool* heard, int receivers);

  // The frames that are not decided yet, along the best path so far.
  std::vector<Step> undecided() const { return trace(0); }

  const char* isa() const { return kernels_.isa; }
  int32_t leader() const { return outward(paths_[best_].point); }

 private:
  struct Link {
    int32_t point, parent;
    float gain;
  };

  // What the next frame needs to know of a path that is within the beam.
  struct Survivor {
    int32_t place, point;  // `place` is among the paths
    float score, pace;
    float staying;  // its score if it does not move
  };

  void step();
  Path best_way_out() const;
  void extend_paths(const Path& background);
  void note_move(Path& path, int32_t parent) const;
  void prune(BestPath best);
  void decide(std::vector<Step>& decided);
  bool has_rival(const Path& best, int lag) const;
  std::vector<Step> trace(int lag) const;
  bool is_through(int32_t point) const { return point >= stops_[point] - kPointsPerFrame; }
  int32_t outward(int32_t point) const { return point == background_ ? kBackground : point; }

  const Kernels& kernels_;
  FollowerSettings settings_;
  int dimensions_, width_, background_;  // the background comes after the last point
  std::vector<float> points_, floors_;
  std::vector<uint8_t> kinds_;
  std::vector<int32_t> starts_, stops_;  // of each template; and for each point, of its own

  std::vector<float> frame_, heard_, level_;  // `level_` is that of a path that expects no change
  std::vector<bool> known_;                   // whether each receiver has been heard yet
  std::vector<Path> paths_, next_paths_;      // in the order of their points
  std::vector<float> levels_, next_levels_;
  std::vector<Survivor> alive_;
  std::deque<std::vector<Link>> history_;  // of the frames that are not decided
  int best_ = 0;
  int stands_at_ = 0, stood_ = 0;  // the best path has been near this point for so many frames
  float unexplained_ = 0;          // of the latest frames' change, by the best path
  int64_t now_ = 0;
};

}  // namespace csi
