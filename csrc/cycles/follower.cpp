#include "cycles/follower.h"

#include <algorithm>

#include "engine/require.h"

namespace csi {
namespace {

// Costs, in the unit of the gains: a frame of a good cycle gains about a half.
constexpr float kEntryCost = 2, kLeaveCost = 5, kJoinCost = 7;
constexpr float kBeam = 18;        // paths that are this far behind the best one are given up
constexpr float kRivalMargin = 6;  // and those within this may still win
constexpr float kWaitCost =
    0.015f;                        // of a frame, or a path would wait through all that is untaught
constexpr float kSlipCost = 0.1f;  // times the square of a move's distance from the pace

constexpr int kLongestMove = 2 * kPointsPerFrame;
constexpr float kSlowestPace = 0.25f * kPointsPerFrame;
constexpr int kWellBehind = 20 * kPointsPerFrame;  // points
constexpr float kPaceMemory = 12;                  // frames, as are all below
constexpr int kJoinEvery = 6;
constexpr int kLagAfterEnd = 10, kLagWhileStanding = 60, kLongestLag = 600;

}  // namespace

void high_pass(Vectors values, const bool* heard, int receivers, float forgetting, float* out) {
  const int each = values.dimensions / receivers;
  std::vector<float> level(each);
  for (int receiver = 0; receiver < receivers; ++receiver) {
    bool known = false;
    for (int t = 0; t < values.count; ++t) {
      const float* row = values.row(t) + receiver * each;
      float* change = out + ptrdiff_t{t} * values.dimensions + receiver * each;
      const bool is_heard = heard[ptrdiff_t{t} * receivers + receiver];
      if (!known) std::copy_n(row, each, level.begin());
      known |= is_heard;
      for (int d = 0; d < each; ++d) {
        change[d] = is_heard ? row[d] - level[d] : 0;
        level[d] += forgetting * change[d];
      }
    }
  }
}

Follower::Follower(const Kernels& kernels, Vectors points, const float* floors,
                   const uint8_t* kinds, const std::vector<int>& lengths, FollowerSettings settings)
    : kernels_(kernels),
      settings_(settings),
      dimensions_(points.dimensions),
      width_((points.dimensions + kWarpWidth - 1) / kWarpWidth * kWarpWidth),
      background_(points.count),
      points_(size_t(points.count + 1) * width_),
      floors_(floors, floors + points.count),
      kinds_(kinds, kinds + points.count),
      frame_(width_),
      heard_(width_),
      level_(width_),
      offered_(points.count + 1, -1),
      levels_(width_),
      alive_{0} {
  for (const int length : lengths) {
    require(length >= 2 && length <= points.count - int(stops_.size()),
            "a template needs two points or more");
    starts_.push_back(int32_t(stops_.size()));
    stops_.insert(stops_.end(), length, starts_.back() + length);
  }
  require(!starts_.empty() && int(stops_.size()) == points.count, "there is nothing to follow");
  for (int point = 0; point < points.count; ++point) {
    std::copy_n(points.row(point), dimensions_, &points_[size_t(point) * width_]);
  }
  floors_.push_back(0), kinds_.push_back(kRest), stops_.push_back(0);
  const int32_t first = settings.entry == Entry::kOnce ? 0 : background_;
  paths_.push_back({0, kPointsPerFrame, first, first, 0, 0, 0, background_});
}

std::vector<Step> Follower::push(Vectors frames, const bool* heard, int receivers) {
  require(frames.dimensions == dimensions_, "frames and points differ in their dimensions");
  const int each = dimensions_ / receivers;
  known_.resize(receivers);
  std::vector<Step> decided;
  for (int t = 0; t < frames.count; ++t) {
    std::copy_n(frames.row(t), dimensions_, frame_.begin());
    for (int receiver = 0; receiver < receivers; ++receiver) {
      const bool is_heard = heard[ptrdiff_t{t} * receivers + receiver];
      const int first = receiver * each;
      std::fill_n(&heard_[first], each, float(is_heard));
      if (known_[receiver] || !is_heard) continue;
      known_[receiver] = true;
      std::copy_n(&frame_[first], each, &level_[first]);
      for (const int place : alive_) {
        std::copy_n(&frame_[first], each, &levels_[size_t(place) * width_ + first]);
      }
    }
    step();
    decide(decided);
    if (settings_.entry == Entry::kOnce && alive_.size() == 1 && leader() == kBackground) break;
  }
  return decided;
}

void Follower::step() {
  float change = 0;
  for (int d = 0; d < width_; ++d) {
    const float error = (frame_[d] - level_[d]) * heard_[d];
    level_[d] += settings_.forgetting * error;
    change += error * error;
  }
  require(change < 1e30f, "frames and points must be finite");

  offers_.clear();
  Path background{-1e30f, kPointsPerFrame, background_, background_, 0, 0, 0, background_};
  for (const int place : alive_) offer_moves(place, background);
  offer(background);
  if (settings_.entry != Entry::kOnce) offer_entries(background);
  for (const Path& path : offers_) offered_[path.point] = -1;

  paths_.swap(offers_);
  next_levels_.resize(std::max(next_levels_.size(), paths_.size() * width_));
  const BestPath best =
      kernels_.warp_step({frame_.data(), heard_.data(), points_.data(), floors_.data(),
                          levels_.data(), next_levels_.data(), paths_.data(), int(paths_.size()),
                          width_, settings_.forgetting, change, settings_.weight});
  require(best.score > -1e29f, "frames and points must be finite");
  levels_.swap(next_levels_);
  const bool is_lost = change > settings_.quiet && paths_[best.place].gain < 0.1f;
  unexplained_ += (float(is_lost) - unexplained_) / kJoinEvery;
  prune(best);
  ++now_;
}

inline void Follower::offer(const Path& path) {
  int32_t& place = offered_[path.point];
  if (place < 0) {
    place = int32_t(offers_.size());
    offers_.push_back(path);
  } else if (path.score > offers_[place].score) {
    offers_[place] = path;
  }
}

void Follower::offer_moves(int place, Path& background) {
  Path path = paths_[place];
  const int32_t point = path.point, stop = stops_[point];
  path.from = point, path.parent = place;
  path.entered = std::min(path.entered + 1, kLongestLag);
  path.ended = std::min(path.ended + 1, kLongestLag);
  const bool is_outside = point == background_;
  if (const float left = path.score - (is_through(point) ? 0 : kLeaveCost);
      left > background.score) {
    background = path;
    background.score = left, background.point = background.from = background_;
    background.entered = 0;
    if (!is_outside) background.ended = 1, background.last = point;
  }
  if (is_outside) return;
  // Standing still is cheap where the robot was seen to wait, and leaves the pace as it is.
  const bool may_wait = kinds_[point] != kMoving;
  if (kinds_[point] == kRest && path.last != point) path.ended = 1, path.last = point;
  const float score = path.score, pace = path.pace;
  path.score -= kinds_[point] == kWait ? kWaitCost : 0;
  if (may_wait) offer(path);
  for (int move = may_wait; move <= kLongestMove && point + move < stop; ++move) {
    const float slip = float(move) - pace;
    path.score = score - kSlipCost * slip * slip;
    path.pace = std::max(pace + slip * (1 / kPaceMemory), kSlowestPace);
    path.point = point + move;
    if (path.score > -kBeam) offer(path);
  }
}

void Follower::offer_entries(const Path& background) {
  const auto enter = [&](int32_t point, float cost) {
    Path path = background;
    path.score -= cost, path.point = path.from = point;
    offer(path);
  };
  const bool goes_on = background.ended == 1 && is_through(background.last);
  for (const int32_t start : starts_) {
    for (int point = 0; point < kPointsPerFrame; ++point)
      enter(start + point, goes_on ? 0 : kEntryCost);
  }
  const bool is_due = now_ % kJoinEvery == 0 && (now_ == 0 || unexplained_ > 0.5f);
  if (settings_.entry != Entry::kAnywhere || !is_due) return;
  for (int32_t point = 0; point < background_; ++point) enter(point, kJoinCost);
}

void Follower::prune(BestPath best) {
  best_ = best.place;
  alive_.clear();
  std::vector<Link>& links = history_.emplace_back(paths_.size());
  for (int place = 0; place < int(paths_.size()); ++place) {
    Path& path = paths_[place];
    path.score -= best.score;
    links[place] = {path.point, path.parent, path.gain};
    if (path.score > -kBeam) alive_.push_back(place);
  }
}

// Frames are decided soon after the end of a motion, and later while the best path stands still.
void Follower::decide(std::vector<Step>& decided) {
  const Path& best = paths_[best_];
  const int open = int(history_.size());
  const bool was_whole = kinds_[best.last] == kRest || is_through(best.last);
  if (stops_[best.point] != stops_[stands_at_] ||
      std::abs(best.point - stands_at_) > kLagAfterEnd) {
    stands_at_ = best.point, stood_ = 0;
  }
  stood_ = std::min(stood_ + 1, kLongestLag);
  int lag = 0;
  if (was_whole && best.ended >= kLagAfterEnd && best.ended <= open) {
    lag = best.ended - 1;
  } else if (std::min(stood_, open) >= kLagWhileStanding + kLagAfterEnd) {
    lag = kLagWhileStanding - 1;
  }
  if (lag && has_rival(best, lag)) lag = 0;
  if (!lag && open >= kLongestLag) lag = kLongestLag - kLagWhileStanding;
  if (!lag) return;
  const std::vector<Step> points = trace(lag);
  decided.insert(decided.end(), points.begin(), points.end());
  history_.erase(history_.begin(), history_.end() - lag);
}

// Whether a path that was under way `lag` frames ago may still win: one through another program,
// or one that is well behind in the same.
bool Follower::has_rival(const Path& best, int lag) const {
  const int32_t own = best.point == background_ ? best.last : best.point;
  const int32_t reached = best.ended == lag + 1 ? best.last : own;
  return std::any_of(alive_.begin(), alive_.end(), [&](int place) {
    const Path& path = paths_[place];
    const bool is_other = stops_[path.point] != stops_[reached];
    return path.score > -kRivalMargin && path.point != background_ && place != best_ &&
           path.entered > std::max(lag, stood_) + kLagAfterEnd &&
           (is_other || path.point < reached - kWellBehind);
  });
}

std::vector<Step> Follower::trace(int lag) const {
  std::vector<Step> points(history_.size());
  int place = best_;
  for (size_t t = history_.size(); t-- > 0;) {
    points[t] = {outward(history_[t][place].point), history_[t][place].gain};
    place = history_[t][place].parent;
  }
  points.resize(points.size() - lag);
  return points;
}

}  // namespace csi
