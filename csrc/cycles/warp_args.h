// One frame against every path that the follower keeps. As all that kernels see, it is plain data.
#pragma once

#include <stdint.h>

namespace csi {

constexpr int kWarpWidth = 16;  // rows are padded with zeros to a multiple of this many floats

// The best path to one point of a template.
struct Path {
  float score;
  float pace;       // its recent points a frame
  int32_t point;    // where it is
  int32_t from;     // where it was a frame ago; its own point if it has just jumped there
  int32_t parent;   // its place among the paths of the frame before
  int32_t entered;  // the frames since it was in the background
  int32_t ended;    // the frames since it last ended a motion or left one
  int32_t last;     // the point at which it did so
  float gain = 0;   // out: how well it explains the frame, from -1 to 1
};

// Each path has a level: its estimate of the frame, without the noise. It expects the next frame to
// differ from that as its new point differs from its old one, and then corrects the level by a
// share of the error. So whatever is constant or slow in the channel drops out, at any speed.
struct WarpArgs {
  const float* frame;
  const float* heard;   // for each dimension: 1, or 0 where nothing was measured
  const float* points;  // (points, width)
  // For each point: a squared error that is expected there, since the taught paths vary. So much is
  // forgiven, and no error counts as less. Moving then fits the point better than standing does.
  const float* floors;
  const float* before;  // (paths, width): the levels, by `parent`
  float* after;         // out: the new levels
  Path* paths;          // their scores are updated
  int count, width;
  float forgetting;  // the share of an error that corrects the level
  float change;      // the squared error of a path that expects no change
  float weight;      // what a frame gains that is predicted exactly
};

struct BestPath {
  float score;
  int place;
};

}  // namespace csi
