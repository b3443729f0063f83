// The packets of one live stream that a tick may still take.
#pragma once

#include <array>
#include <deque>
#include <optional>
#include <vector>

#include "streams/rows.h"
#include "streams/timing.h"

namespace csi::streams {

enum Drop { kLate, kWrongTime, kTooDense, kOtherStream, kNoSignal };
inline constexpr std::array kDropReasons = {
    "late or repeated",
    "with a time far off",
    "too close in time",
    "of another stream",
    "heard while the signal was lost",
};
using Drops = std::array<uint64_t, kDropReasons.size()>;

struct Arrival {
  int64_t time;
  float rssi;        // NaN where unknown
  int32_t sequence;  // -1 where unknown
  uint64_t turn = 0;
};

class PacketQueue {
 public:
  static constexpr size_t kMaxHeld = 1 << 15;  // times that hardly advance would fill the memory
  static constexpr size_t kRemembered = 2048;

  // A gap over `patience` breaks the stream, as does a clock that is set back: what came before
  // is let go. With `keeps_late`, packets count as they come, whatever their times.
  PacketQueue(RowFormat format, int64_t patience, bool keeps_late)
      : format(format), patience_(patience), keeps_late_(keeps_late) {}

  enum class Break { kNone, kGap, kSetBack };
  Break would_break(int64_t time) const;
  void push(Arrival arrival, const uint8_t* row, Drops& drops, Drop unused);
  void pop(size_t count);

  size_t size() const { return times_.size() - head_; }
  const int64_t* times() const { return times_.data() + head_; }
  size_t count_before(int64_t time) const {
    return std::lower_bound(times(), times() + size(), time) - times();
  }
  const uint8_t* row(size_t place) const { return &rows_[(head_ + place) * format.bytes()]; }
  // When the samples were last other than those of this packet.
  int64_t changed(size_t place) const { return changed_[head_ + place]; }
  int64_t latest() const { return clock_.confirmed(); }
  int64_t frozen_for() const { return std::max<int64_t>(0, latest() - last_change_); }
  // The turn of the last packet that is at least this much older than the latest.
  uint64_t turn_before(int64_t age) const;
  const std::deque<Arrival>& arrivals() const { return arrivals_; }

  const RowFormat format;
  int64_t began = 0;                // the time of the first packet since the last break
  int64_t offset = 0;               // puts its times on the common clock
  int64_t reviewed = 0;             // its time when it last asked for a review
  uint64_t turn = 0;                // the number of its latest packet among those of all streams
  uint64_t received = 0;            // packets, whether they were kept or not
  std::optional<int64_t> gap_from;  // the start of a long gap that nobody has been told of
  bool in_use = false, ignored = false;

 private:
  void pop_newest();
  Break breaks(const Clock& next, const Clock::Reading& reading) const;

  int64_t patience_;
  bool keeps_late_;
  Clock clock_;
  size_t head_ = 0;  // of the three vectors; they are moved up now and then
  std::vector<int64_t> times_, changed_;
  std::vector<uint8_t> rows_, last_row_;
  int64_t last_change_ = 0;
  std::deque<Arrival> arrivals_;  // the latest, also those that have been popped
};

}  // namespace csi::streams
