#include "streams/tick_ring.h"

#include <stdexcept>

namespace csi::streams {

TickRing::TickRing(RowFormat format, size_t receivers, Grid grid, bool resamples, size_t capacity,
                   size_t window)
    : format(format),
      receivers(receivers),
      grid(grid),
      resamples(resamples),
      window(std::min(window, capacity)),
      alive_from(receivers, -kMaxTime),
      capacity_(capacity),
      span_(resamples ? this->window : 0),
      slots_(resamples ? capacity : 2 * capacity),
      rows_added_(receivers),
      times_(resamples ? 0 : kTimesKept) {
  if (!capacity || !receivers ||
      3.0 * capacity * receivers * format.bytes() > 0.5 * double(SIZE_MAX)) {
    throw std::length_error("no such buffer of ticks can be made");
  }
  rows_.resize(receivers * receiver_bytes());
  choices_.resize(capacity * receivers);
}

int64_t TickRing::time(int64_t tick) const {
  if (resamples || !end) return grid.time(tick);
  const int64_t known = std::clamp(tick, std::max<int64_t>(0, end - kTimesKept), end - 1);
  return Grid{times_[known % kTimesKept], grid.rate_hz}.time(tick - known);
}

int64_t TickRing::tick(int64_t wanted) const {
  if (resamples || !end) return grid.tick(wanted);
  int64_t low = std::max<int64_t>(0, end - kTimesKept), high = end - 1;
  while (low < high) {
    const int64_t middle = (low + high + 1) / 2;
    time(middle) <= wanted ? low = middle : high = middle - 1;
  }
  const int64_t beyond = Grid{time(low), grid.rate_hz}.tick(wanted);
  return low + (low < end - 1 ? std::min<int64_t>(beyond, 1) : beyond);
}

void TickRing::put_row(size_t receiver, int64_t number, const uint8_t* row, RowFormat from) {
  rows_added_[receiver] = std::max(rows_added_[receiver], number + 1);
  const int64_t slot = number % slots_;
  uint8_t* out = &rows_[receiver * receiver_bytes() + slot * format.bytes()];
  if (out != row) copy_row(row, from, out, format.type);
  if (slot < span_) std::memcpy(out + slots_ * format.bytes(), out, format.bytes());
}

void TickRing::choose(size_t receiver, int64_t tick, int64_t number, bool measured, bool repeated) {
  choices_[tick % capacity_ * receivers + receiver] = {number, measured, repeated};
}

void TickRing::finish_tick(int64_t time) {
  if (!resamples) times_[end % kTimesKept] = time;
  ++end;
}

const TickRing::Choice& TickRing::choice(size_t receiver, int64_t tick) const {
  return choices_[std::max(std::min(tick, end - 1), first()) % capacity_ * receivers + receiver];
}

bool TickRing::measured(size_t receiver, int64_t tick) const {
  return first() <= tick && tick < end && choice(receiver, tick).measured;
}

const uint8_t* TickRing::row(size_t receiver, int64_t number) const {
  const int64_t added = rows_added_[receiver];
  number = std::max({std::min(number, added - 1), added - slots_, int64_t{0}});
  return &rows_[receiver * receiver_bytes() + number % slots_ * format.bytes()];
}

bool TickRing::lie_together(int64_t first_tick, int64_t count) const {
  return count <= span_ && first() <= first_tick && first_tick <= end - count;
}

double TickRing::coverage(int64_t first_tick, int64_t stop) const {
  const auto counts = [&](int64_t from) { return from <= std::max<int64_t>(first_tick, 0); };
  if (stop <= first_tick || std::none_of(alive_from.begin(), alive_from.end(), counts)) return 0;
  int64_t covered = 0, tick = std::max(first_tick, first());
  for (int64_t slot = tick % capacity_; tick < std::min(stop, end); ++tick) {
    bool all = true;
    for (size_t receiver = 0; receiver < receivers; ++receiver) {
      all &= choices_[slot * receivers + receiver].measured || !counts(alive_from[receiver]);
    }
    covered += all;
    if (++slot == capacity_) slot = 0;
  }
  return covered / (double(stop) - double(first_tick));
}

}  // namespace csi::streams
