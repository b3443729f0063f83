// Takes live packets one by one, and fills ticks from the streams that are in use.
//
// Which streams those are is decided by the caller, whom it tells when there is something to
// decide. That depends on the packets alone, so how they are divided among the calls changes
// nothing.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "formats/nexmon.h"
#include "streams/packet_queue.h"
#include "streams/tick_ring.h"

namespace csi::streams {

enum class Due {
  kNothing,
  kTicks,   // a hop of ticks can be cut
  kReview,  // a stream has begun, paused, frozen or fallen behind
  // After these the packet has not been taken yet.
  kUnrouted,
  kGap,      // of a stream in use, and too long to bridge
  kSetBack,  // the clock of a stream in use
};

class Resampler {
 public:
  using Queue = std::shared_ptr<PacketQueue>;

  // Of a stream that is not in use, the last `kept` nanoseconds are held.
  Resampler(std::optional<formats::Chip> chip, int64_t timeout, int64_t kept)
      : chip_(chip), timeout_(timeout), kept_(kept) {}

  Due add_datagram(std::string_view receiver, int64_t time, formats::Bytes payload);
  Due add_row(PacketQueue& queue, Arrival arrival, const uint8_t* row);

  // The format of the rows of the datagram that was last unrouted, if it may be CSI.
  std::optional<RowFormat> unrouted_format() const { return unrouted_format_; }
  // Sends datagrams like that one to `queue`, and no others.
  void route(const Queue& queue);
  void unroute(const Queue& queue);

  void start(std::shared_ptr<TickRing> ring, int64_t hop);
  // A receiver without a queue is dead: its last row is held. One that is given a queue again
  // fills in the ticks since its packets came back.
  void use(size_t receiver, Queue queue);
  void stop();

  // The time that all streams in use have reached, and the one that completes the next hop.
  int64_t reached() const;
  int64_t awaited() const;
  // Cuts a hop if one is complete, or with `at_end` what there is. Returns the number of ticks.
  int64_t cut(bool at_end);

  Drops drops{};
  uint64_t turn = 0;                    // packets taken
  const PacketQueue* broken = nullptr;  // by the last kGap or kSetBack

 private:
  // All of a header but its RSSI and sequence number, and then the receiver.
  void describe(const formats::Packet& packet, std::string_view receiver);
  Due add_decoded(std::string_view receiver, int64_t time, formats::Bytes payload);
  PacketQueue* find_route(RowFormat format);
  bool wants_review(PacketQueue& queue);
  const PacketQueue* reference_queue() const;
  std::optional<int64_t> time_of(int64_t ticks_ahead) const;
  bool has_hop() const;
  size_t first_in_turn(const PacketQueue& queue, int64_t time) const;
  int64_t rows_to_fill(size_t receiver, int64_t first_tick, int64_t time) const;
  void fill_in(size_t receiver);
  void hold(size_t receiver);
  void take_nearest(size_t receiver, int64_t tick);
  void take_in_turn(size_t receiver, int64_t time);
  // The tick gets the row of this `number`, which is at `place` in the queue.
  void choose(size_t receiver, int64_t tick, int64_t number, size_t place, int64_t wanted);

  std::optional<formats::Chip> chip_;
  int64_t timeout_, kept_;
  std::map<std::string, Queue, std::less<>> routes_;
  std::string route_;
  std::optional<RowFormat> unrouted_format_;
  std::shared_ptr<TickRing> ring_;
  std::vector<Queue> queues_;
  std::vector<int64_t> last_taken_;  // the time of each receiver's packet in the last tick
  std::vector<size_t> added_ahead_;  // without resampling: its queue's rows that the ring has
  int64_t hop_ = 1;
  uint64_t reviewed_turn_ = 0, unused_since_review_ = 0;
};

}  // namespace csi::streams
