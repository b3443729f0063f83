#include "cycles/follower.h"

namespace csi {
namespace {

// Costs, in the unit of the gains: a frame that is just like its point gains about 0.4.
constexpr float kEntryCost = 3, kAbortCost = 4;
constexpr float kJoinCost = 8, kLeaveCost = 20;  // in the middle of an endless motion
constexpr float kRivalMargin = 6;

constexpr int kEdgePoints = 6;      // at both ends of a template, where standing still is a rest
constexpr int kOverlapFrames = 10;  // by which paths may disagree on where a passage ends
constexpr int kLeastWaitFrames = 8;
constexpr int64_t kHistoryFrames = 1 << 16;

// A path's origin holds its first frame, modulo 2^30, and whether it lapped.
constexpr int64_t kFrameMask = (1 << 30) - 1;
int32_t origin_at(int64_t frame, bool lapped) { return int32_t((frame & kFrameMask) * 2 + lapped); }
int64_t start_of(int32_t origin, int64_t now) { return now - ((now - origin / 2) & kFrameMask); }

}  // namespace

Follower::Follower(const Kernels& kernels, const std::vector<Vectors>& templates,
                   const std::vector<bool>& endless, int patience)
    : kernels_(kernels), patience_(patience) {
  require(!templates.empty() && templates.size() == endless.size(), "there is nothing to follow");
  dimensions_ = templates[0].dimensions;
  for (size_t m = 0; m < templates.size(); ++m) {
    require(templates[m].dimensions == dimensions_, "the templates differ in their dimensions");
    motions_.push_back({Trellis(templates[m]), endless[m], endless[m] ? junctions_++ : 0});
  }
}

std::vector<Passage> Follower::push(Vectors frames, const bool* still) {
  require(frames.dimensions == dimensions_, "frames and points differ in their dimensions");
  std::vector<Passage> settled;
  for (int t = 0; t < frames.count; ++t) {
    step(frames.row(t), still[t]);
    settle_due(settled);
  }
  return settled;
}

void Follower::step(const float* frame, bool still) {
  for (Motion& motion : motions_) {
    Trellis& trellis = motion.trellis;
    const Paths paths = trellis.paths();
    const int last = trellis.points() - 1;
    if (motion.endless && paths.score[last] > shift_ - kEntryCost) {
      trellis.set_entrance(paths.score[last], paths.pace[last], origin_at(now_, true));
    } else {
      trellis.set_entrance(shift_ - kEntryCost, 1, origin_at(now_, false));
    }
    WarpArgs args = trellis.begin_step(frame);
    args.shift = shift_;
    // A template that was taught without rests may end in the first steps of what came next.
    const int tail = std::clamp(trellis.points() / 16, kEdgePoints, 4 * kEdgePoints);
    if (still) args.wait_first = kEdgePoints, args.wait_stop = trellis.points() - tail;
    // When the signal begins, any motion may be under way.
    if (motion.endless || now_ < kLeastWaitFrames) args.entry_score = shift_ - kJoinCost;
    args.entry_origin = origin_at(now_, false);
    motion.best = kernels_.warp_step(args);
  }
  ++now_;
  shift_ = 0;
  float leading = kUnreached;
  for (int m = 0; m < int(motions_.size()); ++m) {
    Motion& motion = motions_[m];
    const int last = motion.trellis.points() - 1;
    const float ended = motion.trellis.paths().score[last] - (motion.endless ? kAbortCost : 0);
    const float left = motion.best.score - (motion.endless ? kLeaveCost : kAbortCost);
    if (std::max(ended, left) > shift_) {
      shift_ = std::max(ended, left);
      background_ = passage_to(m, ended >= left ? last : motion.best.point);
    }
    if (motion.best.score > leading) {
      leading = motion.best.score;
      leader_ = passage_to(m, motion.best.point);
    }
  }
  if (leading <= shift_) leader_ = {};
  history_.push_back(background_);
  for (int m = 0; m < int(motions_.size()); ++m) {
    if (motions_[m].endless) history_.push_back(passage_to(m, motions_[m].trellis.points() - 1));
  }
  const int64_t needed = std::min(now_ - settled_until_ + 2 * kOverlapFrames, kHistoryFrames);
  while (int64_t(history_.size()) > needed * junctions_) history_.pop_front();
}

Passage Follower::passage_to(int motion, int point) {
  const int32_t origin = motions_[motion].trellis.paths().origin[point];
  return {motion, point, start_of(origin, now_), now_, bool(origin & 1)};
}

Passage Follower::previous(const Passage& passage) const {
  const int64_t back = (now_ - passage.start + 1) * junctions_;
  if (back > int64_t(history_.size())) return {};
  const int junction = passage.lapped ? motions_[passage.motion].junction : 0;
  return history_[history_.size() - back + junction];
}

// The passages of the best path that have ended and are not settled, the latest first.
std::vector<Passage> Follower::unsettled() const {
  std::vector<Passage> passages;
  Passage passage = leader_.motion < 0 ? background_ : previous(leader_);
  while (passage.motion >= 0 && passage.stop > settled_until_ &&
         passage.start >= settled_until_ - kOverlapFrames) {
    passages.push_back(passage);
    passage = previous(passage);
  }
  return passages;
}

void Follower::settle_due(std::vector<Passage>& settled) {
  const std::vector<Passage> passages = unsettled();
  if (passages.empty()) return;
  const Passage& oldest = passages.back();
  const int64_t waited = now_ - oldest.stop;
  const bool whole = oldest.point == motions_[oldest.motion].trellis.points() - 1;
  if (waited >= patience_ || (whole && waited >= kLeastWaitFrames && !has_rival(oldest))) {
    close(oldest, settled);
  }
}

// Whether another motion, which this passage may be the beginning of, is still in the race.
bool Follower::has_rival(const Passage& passage) {
  const float leading = leader_.motion < 0 ? shift_ : motions_[leader_.motion].best.score;
  for (int m = 0; m < int(motions_.size()); ++m) {
    const BestPath best = motions_[m].best;
    if (m != passage.motion && best.score > leading - kRivalMargin &&
        passage_to(m, best.point).start < passage.stop - kOverlapFrames) {
      return true;
    }
  }
  return false;
}

// Paths that explain the same frames in another way are given up.
void Follower::close(const Passage& passage, std::vector<Passage>& settled) {
  settled.push_back(passage);
  settled_until_ = passage.stop;
  const int64_t earliest = std::max(passage.stop - kOverlapFrames, passage.start + 1);
  for (Motion& motion : motions_) {
    const Paths paths = motion.trellis.paths();
    for (int point = 0; point < motion.trellis.points(); ++point) {
      if (start_of(paths.origin[point], now_) < earliest) paths.score[point] = kUnreached;
    }
  }
}

std::vector<Passage> Follower::settle() {
  std::vector<Passage> settled = unsettled();
  std::reverse(settled.begin(), settled.end());
  if (leader_.motion >= 0) settled.push_back(leader_);
  for (Motion& motion : motions_) {
    std::fill_n(motion.trellis.paths().score, motion.trellis.points(), kUnreached);
  }
  leader_ = background_ = {};
  settled_until_ = now_;
  return settled;
}

}  // namespace csi
