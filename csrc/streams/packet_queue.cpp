#include "streams/packet_queue.h"

namespace csi::streams {

PacketQueue::Break PacketQueue::would_break(int64_t time) const {
  Clock next = clock_;
  const Clock::Reading reading = next.push(time);
  return breaks(next, reading);
}

PacketQueue::Break PacketQueue::breaks(const Clock& next, const Clock::Reading& reading) const {
  if (reading.set_back) return Break::kSetBack;
  if (arrivals_.empty() || reading.retracts) return Break::kNone;
  const int64_t gap =
      std::max(reading.time_before - latest(), next.confirmed() - reading.time_before);
  return gap > patience_ ? Break::kGap : Break::kNone;
}

void PacketQueue::push(Arrival arrival, const uint8_t* row, Drops& drops, Drop unused) {
  const size_t bytes = format.bytes();
  Clock next = clock_;
  Clock::Reading reading = next.push(arrival.time);
  if (const Break kind = breaks(next, reading); kind != Break::kNone) {
    // The packet that jumped ahead is the first of what follows.
    const size_t kept = kind == Break::kGap && size() && times_.back() > latest();
    drops[unused] += size() - kept;
    pop(size() - kept);
    arrivals_.erase(arrivals_.begin(), arrivals_.end() - kept);
    if (kept) {
      began = reviewed = last_change_ = times_.back();
    } else {
      next = {};
      reading = next.push(arrival.time);
    }
  }
  if (reading.retracts && size() && times_.back() > reading.time_before) {
    if (keeps_late_) {
      times_.back() = changed_.back() = arrivals_.back().time = reading.time_before;
    } else {
      pop_newest();
      ++drops[kWrongTime];
    }
    last_change_ = std::min(last_change_, reading.time_before);
  }
  clock_ = next;
  if (!reading.advances && !keeps_late_) {
    ++drops[reading.far_behind ? kWrongTime : kLate];
    return;
  }

  if (size() >= kMaxHeld) {
    ++drops[kTooDense];
    pop_newest();
  }

  arrival.time = reading.time;
  arrival.turn = turn;
  if (arrivals_.empty()) {
    began = reviewed = last_change_ = arrival.time;
  }
  if (arrivals_.size() == kRemembered) arrivals_.pop_front();
  arrivals_.push_back(arrival);
  if (last_row_.empty() || !same_samples(last_row_.data(), row, bytes)) {
    last_row_.assign(row, row + bytes);
    last_change_ = arrival.time;
  }
  times_.push_back(arrival.time);
  changed_.push_back(last_change_);
  rows_.insert(rows_.end(), row, row + bytes);
}

uint64_t PacketQueue::turn_before(int64_t age) const {
  uint64_t found = turn;
  for (auto each = arrivals_.rbegin(); each != arrivals_.rend(); ++each) {
    found = each->turn;
    if (latest() - each->time >= age) break;
  }
  return found;
}

void PacketQueue::pop_newest() {
  times_.pop_back();
  changed_.pop_back();
  arrivals_.pop_back();
  rows_.resize(rows_.size() - format.bytes());
}

void PacketQueue::pop(size_t count) {
  head_ += std::min(count, size());
  if (head_ < size()) return;
  times_.erase(times_.begin(), times_.begin() + head_);
  changed_.erase(changed_.begin(), changed_.begin() + head_);
  rows_.erase(rows_.begin(), rows_.begin() + head_ * format.bytes());
  head_ = 0;
}

}  // namespace csi::streams
