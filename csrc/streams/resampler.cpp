#include "streams/resampler.h"

#include <stdexcept>

namespace csi::streams {
namespace {

constexpr int64_t kReviewEvery = kSecond / 8;
constexpr uint64_t kMostUnusedUnreviewed = 1024;  // packets; a review also bounds the memory

bool is_packed(formats::Chip chip) {
  return chip == formats::Chip::k4358 || chip == formats::Chip::k4366c0;
}

}  // namespace

void Resampler::describe(const formats::Packet& packet, std::string_view receiver) {
  const uint16_t fields[] = {uint16_t(packet.frame_type ? *packet.frame_type : 256),
                             packet.chanspec.value_or(0),
                             packet.core,
                             packet.spatial_stream,
                             uint16_t(packet.width()),
                             uint16_t(packet.chip),
                             uint16_t(packet.header)};
  route_.assign(reinterpret_cast<const char*>(fields), sizeof fields);
  route_.append(reinterpret_cast<const char*>(packet.transmitter.data()), 6);
  route_.append(receiver);
}

Due Resampler::add_datagram(std::string_view receiver, int64_t time, formats::Bytes payload) {
  formats::Packet packet;
  unrouted_format_.reset();
  if (parse_payload(payload, chip_, packet) != formats::Skip::kNone) {
    return add_decoded(receiver, time, payload);
  }
  describe(packet, receiver);
  const RowFormat format{is_packed(packet.chip) ? SampleType::kComplex : SampleType::kInt16Pair,
                         packet.width()};
  PacketQueue* queue = find_route(format);
  if (!queue) return Due::kUnrouted;
  const Arrival arrival{time, packet.rssi.value_or(0) ? float(*packet.rssi) : NAN,
                        packet.sequence ? *packet.sequence : -1};
  if (format.type == SampleType::kComplex) {
    float row[2 * formats::kMaxWidth];
    decode_samples(packet, row);
    return add_row(*queue, arrival, reinterpret_cast<const uint8_t*>(row));
  }
  int16_t row[2 * formats::kMaxWidth];
  decode_samples(packet, row);
  return add_row(*queue, arrival, reinterpret_cast<const uint8_t*>(row));
}

// The layout is in formats/decoded.py.
Due Resampler::add_decoded(std::string_view receiver, int64_t time, formats::Bytes payload) {
  if (payload.size < 6 || std::memcmp(payload.data, "CSID", 4)) return Due::kUnrouted;
  const size_t head = 6 + payload.little<uint16_t>(4), samples = head + 6;
  if (payload.size <= samples || (payload.size - samples) % 8) return Due::kUnrouted;
  bool is_sound = !std::isinf(payload.little<float>(head));
  for (size_t at = samples; at < payload.size; at += 4) {
    is_sound &= std::isfinite(payload.little<float>(at));
  }
  if (!is_sound) return Due::kUnrouted;
  route_.assign(reinterpret_cast<const char*>(payload.data), head).append(receiver);
  PacketQueue* queue = find_route({SampleType::kComplex, (payload.size - samples) / 8});
  if (!queue) return Due::kUnrouted;
  const Arrival arrival{time, payload.little<float>(head), payload.little<uint16_t>(head + 4)};
  return add_row(*queue, arrival, payload.data + samples);
}

PacketQueue* Resampler::find_route(RowFormat format) {
  const auto found = routes_.find(route_);
  if (found != routes_.end() && found->second->format == format) return found->second.get();
  unrouted_format_ = format;
  return nullptr;
}

void Resampler::route(const Queue& queue) {
  if (!(unrouted_format_ == queue->format)) throw std::invalid_argument("the rows do not fit");
  unroute(queue);
  routes_[route_] = queue;
}

void Resampler::unroute(const Queue& queue) {
  for (auto each = routes_.begin(); each != routes_.end();) {
    each = each->second == queue ? routes_.erase(each) : std::next(each);
  }
}

Due Resampler::add_row(PacketQueue& queue, Arrival arrival, const uint8_t* row) {
  if (queue.in_use) {
    if (const auto kind = queue.would_break(arrival.time); kind != PacketQueue::Break::kNone) {
      broken = &queue;
      return kind == PacketQueue::Break::kGap ? Due::kGap : Due::kSetBack;
    }
  }
  queue.turn = ++turn;
  ++queue.received;
  if (queue.ignored) {
    ++drops[kOtherStream];
    return Due::kNothing;
  }
  const Drop unused = ring_ ? kOtherStream : kNoSignal;
  const int64_t before = queue.latest();
  queue.push(arrival, row, drops, unused);

  if (!queue.in_use) {
    const size_t old = queue.count_before(queue.latest() - kept_);
    queue.pop(old);
    drops[unused] += old;
    const bool is_due = ++unused_since_review_ >= kMostUnusedUnreviewed || wants_review(queue);
    if (is_due) unused_since_review_ = 0;
    return is_due ? Due::kReview : Due::kNothing;
  }
  if (queue.latest() - before > timeout_) {
    queue.gap_from = shifted(before, queue.offset);
    return Due::kReview;
  }
  const int64_t lead = shifted(queue.latest(), queue.offset) - reached();
  if (std::max(lead, queue.frozen_for()) > timeout_ && wants_review(queue)) return Due::kReview;
  return has_hop() ? Due::kTicks : Due::kNothing;
}

bool Resampler::wants_review(PacketQueue& queue) {
  // A review looks at every stream, so many streams must not each ask for their own.
  if (queue.latest() - queue.reviewed < kReviewEvery ||
      turn - reviewed_turn_ < routes_.size() / 4) {
    return false;
  }
  queue.reviewed = queue.latest();
  reviewed_turn_ = turn;
  return true;
}

void Resampler::start(std::shared_ptr<TickRing> ring, int64_t hop) {
  stop();
  ring_ = std::move(ring);
  hop_ = std::max<int64_t>(hop, 1);
  queues_.resize(ring_->receivers);
  last_taken_.assign(ring_->receivers, -kMaxTime);
  added_ahead_.assign(ring_->receivers, 0);
}

void Resampler::use(size_t receiver, Queue queue) {
  Queue& place = queues_.at(receiver);
  if (queue) {
    const RowFormat format = ring_->format;
    const bool widens = format.type == SampleType::kComplex && format.width == queue->format.width;
    if (!queue->size() || queue->in_use || !(widens || format == queue->format)) {
      throw std::invalid_argument("the stream does not fit the ticks");
    }
    queue->in_use = true;
    queue->gap_from.reset();
    // What came before the others were heard belongs to no tick.
    const int64_t from = shifted(ring_->time(ring_->end - 1), -queue->offset);
    if (!ring_->resamples) queue->pop(std::min(queue->count_before(from), queue->size() - 1));
  }
  if (place) {
    place->in_use = false;
    place->pop(place->count_before(last_taken_[receiver] + 1));
  }
  last_taken_[receiver] = -kMaxTime;
  added_ahead_[receiver] = 0;
  place = std::move(queue);
  if (place && ring_->resamples) fill_in(receiver);
}

void Resampler::fill_in(size_t receiver) {
  const PacketQueue& queue = *queues_[receiver];
  const int64_t* times = queue.times();
  size_t first = queue.size() - 1;  // of the packets since its last silence or frozen stretch
  while (first && times[first] - times[first - 1] <= timeout_ &&
         times[first - 1] - queue.changed(first - 1) <= ring_->grid.near()) {
    --first;
  }
  const int64_t from =
      std::max(ring_->grid.tick(shifted(times[first], queue.offset)), ring_->first());
  for (int64_t tick = from; tick < ring_->end; ++tick) take_nearest(receiver, tick);
  ring_->alive_from[receiver] = std::min(ring_->alive_from[receiver], from);
}

void Resampler::stop() {
  for (size_t receiver = 0; receiver < queues_.size(); ++receiver) use(receiver, nullptr);
  queues_.clear();
  ring_.reset();
}

int64_t Resampler::reached() const {
  int64_t time = kMaxTime;
  for (const Queue& queue : queues_) {
    if (queue) time = std::min(time, shifted(queue->latest(), queue->offset));
  }
  return time;
}

int64_t Resampler::awaited() const { return time_of(hop_ - 1).value_or(INT64_MAX); }

const PacketQueue* Resampler::reference_queue() const {
  const auto found = std::find_if(queues_.begin(), queues_.end(), [](auto& each) { return each; });
  return found == queues_.end() ? nullptr : found->get();
}

std::optional<int64_t> Resampler::time_of(int64_t ticks_ahead) const {
  const PacketQueue* queue = reference_queue();
  if (!queue) return std::nullopt;
  if (ring_->resamples) return ring_->grid.time(ring_->end + ticks_ahead);
  if (queue->size() <= size_t(ticks_ahead)) return std::nullopt;
  return shifted(queue->times()[ticks_ahead], queue->offset);
}

// Without resampling, a receiver that has lost packets fills a window later than the first one
// does. It is waited for, but no longer than a silent one would be.
bool Resampler::has_hop() const {
  if (reached() < awaited()) return false;
  if (ring_->resamples || reached() - awaited() > timeout_) return true;
  const int64_t first_tick = ring_->end + hop_ - ring_->window;
  for (size_t receiver = 0; receiver < queues_.size(); ++receiver) {
    const PacketQueue* queue = queues_[receiver].get();
    if (!queue || queue == reference_queue() || ring_->alive_from[receiver] > first_tick) continue;
    if (rows_to_fill(receiver, first_tick, *time_of(0)) > int64_t(queue->size())) return false;
  }
  return true;
}

// A tick names the first packet from half a period before it.
size_t Resampler::first_in_turn(const PacketQueue& queue, int64_t time) const {
  const int64_t from = shifted(time, -queue.offset) - Grid::rounded(ring_->grid.period()) / 2;
  return std::min(queue.count_before(from), queue.size() - 1);
}

// How many of its queue's rows the window from this tick on reaches. `time` is the next tick's.
int64_t Resampler::rows_to_fill(size_t receiver, int64_t first_tick, int64_t time) const {
  const int64_t start = std::max<int64_t>(first_tick, 0), rows = first_tick + ring_->window - start;
  if (start >= ring_->end) return first_in_turn(*queues_[receiver], time) + rows;
  const int64_t passed = ring_->rows_added(receiver) - added_ahead_[receiver];
  return ring_->number(receiver, start) + rows - passed;
}

int64_t Resampler::cut(bool at_end) {
  if (!reference_queue() || !(at_end || has_hop())) return 0;
  const int64_t limit = shifted(reached(), at_end * Grid::rounded(ring_->grid.period() / 2));
  int64_t count = 0;
  for (; count < hop_; ++count) {
    const std::optional<int64_t> time = time_of(0);
    const auto is_empty = [](const Queue& queue) { return queue && !queue->size(); };
    if (!time || *time > limit || std::any_of(queues_.begin(), queues_.end(), is_empty)) break;
    for (size_t receiver = 0; receiver < queues_.size(); ++receiver) {
      if (!queues_[receiver]) hold(receiver);
    }
    for (size_t receiver = 0; receiver < queues_.size(); ++receiver) {
      if (!queues_[receiver]) continue;
      ring_->resamples ? take_nearest(receiver, ring_->end) : take_in_turn(receiver, *time);
    }
    ring_->finish_tick(*time);
  }
  return count;
}

// Until it is heard, a dead receiver holds another's first packet: any will do but silence.
void Resampler::hold(size_t receiver) {
  const int64_t added = ring_->rows_added(receiver);
  if (!added) {
    ring_->put_row(receiver, 0, reference_queue()->row(0), reference_queue()->format);
  } else if (ring_->resamples) {
    ring_->put_row(receiver, added, ring_->row(receiver, added - 1), ring_->format);
  }
  ring_->choose(receiver, ring_->end, ring_->rows_added(receiver) - 1, false, true);
  ring_->alive_from[receiver] = ring_->end + 1;
}

void Resampler::take_nearest(size_t receiver, int64_t tick) {
  PacketQueue& queue = *queues_[receiver];
  const int64_t wanted = shifted(ring_->grid.time(tick), -queue.offset);
  const size_t place = nearest(queue.times(), queue.size(), wanted);
  ring_->put_row(receiver, tick, queue.row(place), queue.format);
  choose(receiver, tick, tick, place, wanted);
  queue.pop(place);
}

void Resampler::take_in_turn(size_t receiver, int64_t time) {
  PacketQueue& queue = *queues_[receiver];
  size_t& added = added_ahead_[receiver];
  const auto add_first = [&](int64_t count) {
    for (; int64_t(added) < std::min<int64_t>(count, queue.size()); ++added) {
      ring_->put_row(receiver, ring_->rows_added(receiver), queue.row(added), queue.format);
    }
  };
  const auto pass = [&](size_t count) {
    add_first(count);
    queue.pop(count);
    added -= std::min(count, added);
  };
  const bool sets_pace = &queue == reference_queue();
  if (!sets_pace) pass(first_in_turn(queue, time));
  add_first(1);
  choose(receiver, ring_->end, ring_->rows_added(receiver) - added, 0,
         shifted(time, -queue.offset));
  sets_pace ? pass(1) : add_first(rows_to_fill(receiver, ring_->end + 1 - ring_->window, time));
}

void Resampler::choose(size_t receiver, int64_t tick, int64_t number, size_t place,
                       int64_t wanted) {
  const PacketQueue& queue = *queues_[receiver];
  const int64_t taken = queue.times()[place], near = ring_->grid.near();
  const bool measured = std::abs(taken - wanted) <= near && taken - queue.changed(place) <= near;
  ring_->choose(receiver, tick, number, measured, taken == last_taken_[receiver]);
  last_taken_[receiver] = taken;
}

}  // namespace csi::streams
