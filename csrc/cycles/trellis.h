// A template's points, packed for the warping kernel, and the best path to each of them.
#pragma once

#include <algorithm>
#include <vector>

#include "cycles/warp_args.h"
#include "engine/require.h"

namespace csi {

// (count, dimensions), contiguous.
struct Vectors {
  const float* data;
  int count, dimensions;
  const float* row(int index) const { return data + ptrdiff_t{index} * dimensions; }
};

class Trellis {
 public:
  explicit Trellis(Vectors points)
      : points_(points.count),
        dimensions_(points.dimensions),
        padded_((points.count + kWarpPanel - 1) / kWarpPanel * kWarpPanel),
        panels_(size_t(padded_) * dimensions_) {
    require(points_ >= 2 && dimensions_ >= 1, "a template needs two points or more");
    for (int point = 0; point < points_; ++point) {
      float* lane = &panels_[size_t(point - point % kWarpPanel) * dimensions_ + point % kWarpPanel];
      for (int d = 0; d < dimensions_; ++d) lane[d * kWarpPanel] = points.row(point)[d];
    }
    for (Column& column : columns_) {
      column.score.assign(kWarpPanel + padded_, kUnreached);
      column.pace.assign(kWarpPanel + padded_, 1);
      column.origin.assign(kWarpPanel + padded_, 0);
    }
  }

  int points() const { return points_; }
  int padded() const { return padded_; }
  Paths paths() { return columns_[current_].paths(); }

  // What comes before the first point: a path that may step onto the template with the next frame.
  void set_entrance(float score, float pace, int32_t origin) {
    const Paths now = paths();
    now.score[-1] = score, now.pace[-1] = pace, now.origin[-1] = origin;
  }

  // The arguments for one step over all points, after which `paths()` are the new ones.
  WarpArgs begin_step(const float* frame) {
    WarpArgs args{};
    args.frame = frame, args.panels = panels_.data();
    args.dimensions = dimensions_, args.points = points_, args.stop = padded_;
    args.entry_score = kUnreached;
    args.before = paths();
    current_ ^= 1;
    args.after = paths();
    args.after.score[-1] = kUnreached;
    return args;
  }

 private:
  struct Column {
    std::vector<float> score, pace;
    std::vector<int32_t> origin;
    Paths paths() { return {&score[kWarpPanel], &pace[kWarpPanel], &origin[kWarpPanel]}; }
  };

  int points_, dimensions_, padded_, current_ = 0;
  std::vector<float> panels_;
  Column columns_[2];
};

}  // namespace csi
