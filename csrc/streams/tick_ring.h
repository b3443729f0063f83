// The latest ticks of all receivers, from which windows are gathered.
#pragma once

#include <vector>

#include "streams/rows.h"
#include "streams/timing.h"

namespace csi::streams {

// Each receiver has a ring of numbered rows, and each tick names one row of each. With resampling
// a row's number is its tick. Without, the ticks are one receiver's packets, and the others keep
// all of theirs: a window then starts at the same time in each, and goes on packet by packet.
class TickRing {
 public:
  // It holds `capacity` ticks. With resampling, any `window` in a row lie together in memory.
  TickRing(RowFormat format, size_t receivers, Grid grid, bool resamples, size_t capacity,
           size_t window);

  int64_t first() const { return std::max<int64_t>(0, end - capacity_); }
  int64_t time(int64_t tick) const;
  int64_t tick(int64_t time) const;

  // `number` is that of a row that is held, or the next.
  void put_row(size_t receiver, int64_t number, const uint8_t* row, RowFormat from);
  int64_t rows_added(size_t receiver) const { return rows_added_[receiver]; }
  // Describes a tick that is held, or the tick `end`, which `finish_tick` then passes.
  void choose(size_t receiver, int64_t tick, int64_t number, bool measured, bool repeated);
  void finish_tick(int64_t time);

  // Ticks and rows that are not held stand for the nearest that are.
  int64_t number(size_t receiver, int64_t tick) const { return choice(receiver, tick).number; }
  bool measured(size_t receiver, int64_t tick) const;
  bool repeated(size_t receiver, int64_t tick) const { return choice(receiver, tick).repeated; }
  const uint8_t* row(size_t receiver, int64_t number) const;
  bool lie_together(int64_t first_tick, int64_t count) const;
  size_t receiver_bytes() const { return (slots_ + span_) * format.bytes(); }

  // The share of the ticks that were measured by every receiver that was alive throughout.
  double coverage(int64_t first_tick, int64_t stop) const;

  const RowFormat format;
  const size_t receivers;
  const Grid grid;
  const bool resamples;
  const int64_t window;  // ticks
  int64_t end = 0;
  std::vector<int64_t> alive_from;  // the tick after each receiver's last as a dead one

 private:
  struct Choice {
    int64_t number;
    bool measured, repeated;
  };
  static constexpr int64_t kTimesKept = 1 << 16;  // an event may have begun long before its end

  const Choice& choice(size_t receiver, int64_t tick) const;

  int64_t capacity_, span_, slots_;
  std::vector<uint8_t> rows_;  // (receivers, slots + span); the first `span` are there twice
  std::vector<int64_t> rows_added_, times_;
  std::vector<Choice> choices_;  // (capacity, receivers)
};

}  // namespace csi::streams
