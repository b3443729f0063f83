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

// A path that trails the background by more than joining costs can be found again by a join.
constexpr float kBehindBackground = kJoinCost + kEntryCost;
// Standing is so cheap that every point which a chance resemblance has reached would stay alive. So
// a path that has slowed to this pace must stay within this margin of the background.
constexpr float kIdlePace = 0.5f * kPointsPerFrame, kIdleMargin = kEntryCost + 1;
constexpr float kNever = -1e30f;

constexpr int kLongestMove = 2 * kPointsPerFrame;
constexpr float kSlowestPace = 0.25f * kPointsPerFrame;
constexpr int kWellBehind = 20 * kPointsPerFrame;  // points
constexpr float kPaceMemory = 12;                  // frames, as are all below
constexpr int kJoinEvery = 6;
constexpr int kLagAfterEnd = 10, kLagWhileStanding = 60, kLongestLag = 600;

float slip_cost(float slip) { return kSlipCost * slip * slip; }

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
      level_(width_) {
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
  const bool is_once = settings.entry == Entry::kOnce;
  if (is_once) paths_.push_back({0, kPointsPerFrame, 0, 0, 0, 0, 0, background_});
  paths_.push_back(
      {is_once ? -kBeam : 0, kPointsPerFrame, background_, background_, 0, 0, 0, background_});
  levels_.resize(paths_.size() * width_);
  prune({0, 0});
  history_.clear();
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
      for (const Survivor& path : alive_) {
        std::copy_n(&frame_[first], each, &levels_[size_t(path.place) * width_ + first]);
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

  extend_paths(best_way_out());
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

// The best path that stays in the background, or leaves its template for it.
Path Follower::best_way_out() const {
  int best = 0;
  float best_score = kNever;
  for (const Survivor& each : alive_) {
    const float score = each.score - (is_through(each.point) ? 0 : kLeaveCost);
    if (score > best_score) best_score = score, best = each.place;
  }
  Path path = paths_[best];
  path.ended = std::min(path.ended + 1, kLongestLag);
  if (path.point != background_) path.ended = 1, path.last = path.point;
  path.score = best_score, path.point = path.from = background_;
  path.parent = best, path.entered = 0;
  return path;
}

// Replaces the paths by the best one to each point that is within reach, and by the `background`.
void Follower::extend_paths(const Path& background) {
  const bool enters = settings_.entry != Entry::kOnce;
  const bool goes_on = background.ended == 1 && is_through(background.last);
  const bool is_due = now_ % kJoinEvery == 0 && (now_ == 0 || unexplained_ > 0.5f);
  const bool joins = settings_.entry == Entry::kAnywhere && is_due;
  const float entering = enters ? background.score - (goes_on ? 0 : kEntryCost) : kNever;
  const float joining = joins ? background.score - kJoinCost : kNever;
  const float least = std::max(-kBeam, background.score - kBehindBackground);

  next_paths_.clear();
  const Survivor* first = alive_.data();  // that can reach the point; the last is the background
  for (const int32_t start : starts_) {
    for (int32_t point = start; point < stops_[start]; ++point) {
      while (first->point < std::max(point - kLongestMove, start)) ++first;
      const bool is_start = point < start + kPointsPerFrame;
      if (!is_start && !joins && first->point > point) point = first->point;
      if (point >= stops_[start]) break;
      float score = is_start ? entering : joining;
      int32_t parent = -1;
      for (const Survivor* each = first; each->point <= point; ++each) {
        const float slip = float(point - each->point) - each->pace;
        const float offer = each->point == point ? each->staying : each->score - slip_cost(slip);
        parent ^= (parent ^ each->place) & -int32_t(offer > score);  // a branch would be a toss-up
        score = std::max(score, offer);
      }
      if (score <= least) continue;
      Path& path = next_paths_.emplace_back(parent < 0 ? background : paths_[parent]);
      path.from = parent < 0 ? point : path.point;
      path.score = score, path.point = point;
      if (parent >= 0) note_move(path, parent);
    }
  }
  next_paths_.push_back(background);
  paths_.swap(next_paths_);
}

inline void Follower::note_move(Path& path, int32_t parent) const {
  path.parent = parent;
  path.entered = std::min(path.entered + 1, kLongestLag);
  path.ended = std::min(path.ended + 1, kLongestLag);
  if (kinds_[path.from] != kMoving) {
    if (kinds_[path.from] == kRest && path.last != path.from) path.ended = 1, path.last = path.from;
    if (path.point == path.from) return;  // a wait leaves the pace as it is
  }
  const float slip = float(path.point - path.from) - path.pace;
  path.pace = std::max(path.pace + slip * (1 / kPaceMemory), kSlowestPace);
}

void Follower::prune(BestPath best) {
  best_ = best.place;
  const int count = int(paths_.size());
  const float background = paths_.back().score - best.score;
  std::vector<Link>& links = history_.emplace_back(count);
  alive_.resize(count);
  int kept = 0;
  for (int place = 0; place < count; ++place) {
    Path& path = paths_[place];
    path.score -= best.score;
    links[place] = {path.point, path.parent, path.gain};
    // Standing still is cheap where the robot was seen to wait.
    const uint8_t kind = kinds_[path.point];
    const float cost = kind == kMoving ? slip_cost(path.pace) : kind == kWait ? kWaitCost : 0;
    alive_[kept] = {place, path.point, path.score, path.pace, path.score - cost};
    const bool idles = (path.pace < kIdlePace) & (path.score < background - kIdleMargin);
    kept += ((path.score > -kBeam) & !idles) | (place == count - 1);
  }
  alive_.resize(kept);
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
  if (was_whole && best.ended >= kLagAfterEnd && best.ended <= std::min(open, kLongestLag - 1)) {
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
  return std::any_of(alive_.begin(), alive_.end(), [&](const Survivor& each) {
    const Path& path = paths_[each.place];
    const bool is_other = stops_[path.point] != stops_[reached];
    return path.score > -kRivalMargin && path.point != background_ && each.place != best_ &&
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
