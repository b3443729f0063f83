#include "cycles/alignment.h"

namespace csi {
namespace {

constexpr float kBeam = 30;  // paths that are this far behind the best one are given up

struct Row {
  size_t offset;  // of its moves
  int first, stop;
};

}  // namespace

std::vector<int32_t> align(const Kernels& kernels, Vectors frames, const bool* still,
                           Vectors points, int entries, float drop) {
  require(frames.dimensions == points.dimensions, "frames and points differ in their dimensions");
  Trellis trellis(points);
  entries = std::clamp(entries, 1, points.count);
  std::fill_n(trellis.paths().score - 1, entries, 0.0f);

  std::vector<int32_t> step_moves(trellis.padded());
  std::vector<uint8_t> moves;
  std::vector<Row> rows;
  int lowest = 0, highest = entries - 1, length = 0;
  BestPath end{kUnreached, 0};
  for (int t = 0; t < frames.count; ++t) {
    WarpArgs args = trellis.begin_step(frames.row(t));
    args.first = lowest / kWarpPanel * kWarpPanel;
    args.stop = std::min((highest + 2) / kWarpPanel * kWarpPanel + kWarpPanel, trellis.padded());
    args.moves = step_moves.data();
    args.wait_stop = still[t] ? points.count : 0;
    const BestPath best = kernels.warp_step(args);
    require(best.score > kUnreached / 2, "frames and points must be finite");
    rows.push_back({moves.size(), args.first, args.stop});
    moves.insert(moves.end(), args.moves + args.first, args.moves + args.stop);
    if (drop <= 0 || best.score > end.score) end = best, length = t + 1;
    if (drop > 0 && best.score < end.score - drop) break;

    float* score = args.after.score;
    std::fill(args.before.score + args.first - 1, args.before.score + args.stop, kUnreached);
    for (lowest = args.first; score[lowest] < best.score - kBeam; ++lowest) {
      score[lowest] = kUnreached;
    }
    for (highest = args.stop - 1; score[highest] < best.score - kBeam; --highest) {
      score[highest] = kUnreached;
    }
  }
  std::vector<int32_t> path(length);
  for (int t = length - 1, point = end.point; t >= 0; --t) {
    require(rows[t].first <= point && point < rows[t].stop, "frames and points must be finite");
    path[t] = point;
    if (t) point -= moves[rows[t].offset + (point - rows[t].first)];
  }
  return path;
}

}  // namespace csi
