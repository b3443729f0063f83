// One step of dynamic time warping: a frame against every point of a template. As all that kernels
// see, it is plain data.
#pragma once

#include <stdint.h>

namespace csi {

constexpr int kWarpPanel = 16;  // points are packed in panels of this many
constexpr float kUnreached = -1e30f;

// The best path that ends at each point. The two entries before the first point may be read.
struct Paths {
  float* score;
  float* pace;      // its recent points a frame
  int32_t* origin;  // the caller's mark, which it has carried since it began
};

// A path moves on by 0, 1 or 2 points, and gains the dot product of the frame and that point.
struct WarpArgs {
  const float* frame;
  const float* panels;  // [panel][dimension][kWarpPanel]
  int dimensions, points;
  int first, stop;  // the points to compute, in whole panels
  Paths before, after;
  int32_t* moves;  // out, for each point; or null
  float shift;     // taken off every score
  // A path may wait at these points for nothing. The range is empty unless the frame is still.
  int wait_first, wait_stop;
  float entry_score;  // of a path that begins here, at any point
  int32_t entry_origin;
};

constexpr float kWorstGain = -0.25f;  // so that a path can coast through a stretch that is unlike
constexpr float kSlipCost = 0.5f;     // times the square of a move's distance from the pace
constexpr float kPaceMemory = 12;     // frames
constexpr float kSlowestPace = 0.4f;

struct BestPath {
  float score;
  int point;
};

}  // namespace csi
