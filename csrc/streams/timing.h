// The rules of time that files and live packets share. Times are nanoseconds.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <vector>

namespace csi::streams {

inline constexpr int64_t kSecond = 1'000'000'000;
inline constexpr int64_t kMaxTime = (int64_t{1} << 62) - 1;  // so that differences fit
inline constexpr int64_t kNear = kSecond / 4;                // see `Grid::near`

inline int64_t shifted(int64_t time, int64_t offset) {
  int64_t sum;
  if (__builtin_add_overflow(time, offset, &sum)) sum = offset;
  return std::clamp(sum, -kMaxTime, kMaxTime);
}

// Turns one stream's times into times that never decrease.
//
// A late packet gets the time of the newest one. A jump ahead that would leave a gap counts once
// the next packet agrees. A jump back of over a second counts once five in a row do: time then goes
// on from where it was.
class Clock {
 public:
  struct Reading {
    int64_t time;
    bool advances = false;
    bool far_behind = false;
    bool set_back = false;
    bool retracts = false;  // the packet before had a damaged time; `time_before` replaces it
    int64_t time_before = 0;
  };

  Reading push(int64_t given) {
    const int64_t time = shifted(given, offset_);
    if (!started_) {
      started_ = true;
      return {latest_ = time, true};
    }
    Reading reading{};
    // A short jump may be a true gap, so a packet that is late in any case does not refute it.
    const bool can_refute = time >= before_ || latest_ - before_ > kStep;
    reading.retracts = jumped_ && can_refute && latest_ - time > kNear;
    if (reading.retracts) latest_ = before_;
    reading.time_before = before_ = latest_;
    const int64_t behind = latest_ - time;
    jumped_ = -behind > kNear;
    reading.advances = behind < 0;
    reading.far_behind = behind > kStep;
    far_behind_in_a_row_ = reading.far_behind ? far_behind_in_a_row_ + 1 : 0;
    if (far_behind_in_a_row_ == kPacketsToTrustAStepBack) {
      offset_ = shifted(offset_, behind);
      far_behind_in_a_row_ = 0;
      reading.set_back = true;
    }
    reading.time = latest_ = std::max(latest_, time);
    return reading;
  }

  // The newest time that no later packet can retract.
  int64_t confirmed() const { return jumped_ ? before_ : latest_; }

 private:
  static constexpr int64_t kStep = kSecond;
  static constexpr int kPacketsToTrustAStepBack = 5;

  int64_t latest_ = 0, before_ = 0, offset_ = 0;
  int far_behind_in_a_row_ = 0;
  bool started_ = false, jumped_ = false;
};

// Evenly spaced ticks, each of which takes the packet nearest to it. Every packet has an arbitrary
// phase, so interpolating between two would destroy the amplitude.
struct Grid {
  int64_t origin;
  double rate_hz;

  double period() const { return kSecond / rate_hz; }
  int64_t time(int64_t tick) const { return shifted(origin, rounded(tick * period())); }
  int64_t tick(int64_t time) const { return rounded(shifted(time, -origin) / period()); }

  // How far from its tick a packet can be and still count as measured then.
  int64_t near() const { return std::max(kNear, rounded(2 * period())); }

  static int64_t rounded(double value) { return std::llrint(std::clamp(value, -4.6e18, 4.6e18)); }
};

// The place of the time nearest to `wanted`, and the earliest of equals. `count` is at least 1.
inline size_t nearest(const int64_t* times, size_t count, int64_t wanted) {
  const int64_t* after = std::lower_bound(times, times + count, wanted);
  if (after == times) return 0;
  if (after < times + count && *after - wanted < wanted - after[-1]) return after - times;
  return std::lower_bound(times, after, after[-1]) - times;
}

// The pace at which packets are sent, in Hz: losses and pauses do not lower it.
inline std::optional<double> packet_rate(const int64_t* times, size_t count) {
  constexpr double kPause = kSecond / 2;
  std::vector<double> intervals;
  intervals.reserve(count);
  for (size_t n = 1; n < count; ++n) {
    if (times[n] > times[n - 1]) intervals.push_back(uint64_t(times[n]) - uint64_t(times[n - 1]));
  }
  if (intervals.empty()) return std::nullopt;
  const auto middle = intervals.begin() + intervals.size() / 2;
  std::nth_element(intervals.begin(), middle, intervals.end());
  const double usual = *middle;
  double regular = 0, regular_sum = 0, unpaused = 0, unpaused_sum = 0;
  for (const double interval : intervals) {
    const bool is_regular = interval > usual / 2 && interval < usual * 1.5;
    const bool is_pause = interval > std::max(kPause, 10 * usual);
    regular += is_regular;
    regular_sum += is_regular * interval;
    unpaused += !is_pause;
    unpaused_sum += !is_pause * interval;
  }
  // In bursts the usual interval says little, so all but the pauses count.
  const bool are_bursts = regular < 0.8 * intervals.size();
  return kSecond / (are_bursts ? unpaused_sum / unpaused : regular_sum / regular);
}

}  // namespace csi::streams
