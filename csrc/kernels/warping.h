// The inner loop of following a cycle; cycles/warp_args.h says what it computes.
#pragma once

#include "cycles/warp_args.h"
#include "simd/simd.h"

namespace csi::CSI_ISA {

constexpr int kWarpVectors = kWarpPanel / kLanes;

// Several sums for each vector where a panel has few, so that no addition waits for the last one.
CSI_INLINE void panel_gains(const float* frame, const float* panel, int dimensions,
                            F32 (&gains)[kWarpVectors]) {
  constexpr int kChains = 4 / kWarpVectors;
  F32 sums[kChains][kWarpVectors] = {};
  const auto add = [&](int chain, int d) {
    CSI_EACH(v, kWarpVectors) {
      sums[chain][v] += load<F32>(panel + d * kWarpPanel + v * kLanes) * frame[d];
    }
  };
  int d = 0;
  for (; d + kChains <= dimensions; d += kChains) {
    CSI_EACH(chain, kChains) add(chain, d + chain);
  }
  for (; d < dimensions; ++d) add(0, d);
  CSI_EACH(v, kWarpVectors) {
    CSI_EACH(chain, kChains - 1) sums[0][v] += sums[chain + 1][v];
    gains[v] = max(sums[0][v], splat<F32>(kWorstGain));
  }
}

inline BestPath warp_step(const WarpArgs& given) {
  const WarpArgs args = given;  // the stores below could alias the caller's copy
  I32 point, best_point{};
  CSI_EACH(lane, kLanes) point[lane] = args.first + lane;
  F32 best = splat<F32>(kUnreached);
  for (int first = args.first; first < args.stop; first += kWarpPanel) {
    F32 gains[kWarpVectors];
    panel_gains(args.frame, args.panels + ptrdiff_t{first} * args.dimensions, args.dimensions,
                gains);
    CSI_EACH(v, kWarpVectors) {
      const int at = first + v * kLanes;
      F32 score = splat<F32>(args.entry_score), pace = splat<F32>(1.0f);
      I32 origin = splat<I32>(args.entry_origin), move{};
      const auto consider = [&](F32 its_score, F32 its_pace, int its_move) {
        const I32 better = its_score > score;
        score = max(its_score, score);
        pace = better ? its_pace : pace;
        origin = better ? load<I32>(args.before.origin + at - its_move) : origin;
        move = better ? splat<I32>(its_move) : move;
      };
      CSI_EACH(step, 3) {
        const F32 its_pace = load<F32>(args.before.pace + at - step), slip = float(step) - its_pace;
        consider(load<F32>(args.before.score + at - step) - kSlipCost * slip * slip,
                 its_pace + slip * (1 / kPaceMemory), step);
      }
      score += gains[v];
      if (args.wait_first < args.wait_stop) {
        const I32 may_wait = (point >= args.wait_first) & (point < args.wait_stop);
        consider(may_wait ? load<F32>(args.before.score + at) : splat<F32>(kUnreached),
                 load<F32>(args.before.pace + at), 0);
      }
      score = point < args.points ? score - args.shift : splat<F32>(kUnreached);
      store(args.after.score + at, score);
      store(args.after.pace + at, max(pace, splat<F32>(kSlowestPace)));
      store(args.after.origin + at, origin);
      if (args.moves) store(args.moves + at, move);
      best_point = score > best ? point : best_point;
      best = max(score, best);
      point += kLanes;
    }
  }
  BestPath found{best[0], best_point[0]};
  for (int lane = 1; lane < kLanes; ++lane) {
    const bool earlier_tie = best[lane] == found.score && best_point[lane] < found.point;
    if (best[lane] > found.score || earlier_tie) found = {best[lane], best_point[lane]};
  }
  return found;
}

}  // namespace csi::CSI_ISA
