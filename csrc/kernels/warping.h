// The inner loop of following a cycle; cycles/warp_args.h says what it computes.
#pragma once

#include "cycles/warp_args.h"
#include "simd/simd.h"

namespace csi::CSI_ISA {

// A path gains as far as it explains the frame's change. The gain is a ratio, so it needs no noise
// level, and a wild packet or a passer-by, which no path explains, favours none.
inline BestPath warp_step(const WarpArgs& given) {
  const WarpArgs args = given;  // the stores below could alias the caller's copy
  BestPath best{-1e30f, 0};
  for (int place = 0; place < args.count; ++place) {
    Path& path = args.paths[place];
    const float* to = args.points + ptrdiff_t{path.point} * args.width;
    const float* from = args.points + ptrdiff_t{path.from} * args.width;
    const float* before = args.before + ptrdiff_t{path.parent} * args.width;
    float* after = args.after + ptrdiff_t{place} * args.width;
    F32 squares{};
    for (int d = 0; d < args.width; d += kLanes) {
      const F32 expected = load<F32>(before + d) + (load<F32>(to + d) - load<F32>(from + d));
      const F32 error = (load<F32>(args.frame + d) - expected) * load<F32>(args.heard + d);
      store(after + d, expected + error * args.forgetting);
      squares += error * error;
    }
    const float sum = sum_lanes(squares), floor = args.change > 0 ? args.floors[path.point] : 0;
    const float rest = path.point == path.from ? sum : sum - floor;
    const float error = rest > floor ? rest : floor;
    path.gain = (args.change - error) / (args.change + error + 1e-20f);
    path.score += args.weight * path.gain;
    if (path.score > best.score) best = {path.score, place};
  }
  return best;
}

}  // namespace csi::CSI_ISA
