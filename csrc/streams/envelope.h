// Opens the relays' envelopes, whose layout is in firmware_tools/envelope.py.
#pragma once

#include <array>
#include <bitset>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/bytes.h"

namespace csi::streams {

enum Refusal { kNotCsi, kDamaged, kNewer, kDuplicate, kLost, kSharedIdentity };
inline constexpr std::array kRefusalReasons = {
    "not CSI",   "damaged envelope", "envelope of a newer csi-edge",
    "duplicate", "lost on the way",  "from two relays with one id",
};

// What to add to a sender's times to get ours, estimated from one-way messages.
//
// Arrival minus sending time is the offset plus the network's delay. Queues only ever add delay,
// so the smallest recent value is the best estimate; it is too large by the least delay.
class ClockOffset {
 public:
  int64_t update(int64_t sent, int64_t arrived);
  int64_t offset() const { return offset_; }

 private:
  struct Minimum {
    int64_t second, difference;
  };

  int64_t offset_ = 0;
  std::vector<Minimum> minima_;
  std::optional<int64_t> late_since_;
};

struct Received {
  std::string_view receiver;
  int64_t time;
  formats::Bytes payload;
};

// Puts each relay's times on our clock, and counts what goes missing.
class Opener {
 public:
  struct Status {
    std::optional<int64_t> clock_offset;  // none for a replay
    uint64_t packets;
    int64_t lost;
  };

  static bool is_envelope(formats::Bytes datagram);
  static bool is_payload(formats::Bytes datagram);

  std::optional<Received> open(formats::Bytes datagram, int64_t arrived);
  // The latest run of each relay that has sent more than a few packets.
  std::map<std::string, Status> senders() const;
  // The identities that two relays are using at once. Nothing tells which is ours, so the packets
  // of both are refused.
  std::vector<std::string> shared_identities(int64_t now) const;

  std::array<int64_t, kRefusalReasons.size()> refused{};  // a lost packet may yet come

 private:
  static constexpr size_t kWindow = 4096;  // how late a packet can be told from a duplicate

  // One run of one receiver's relay.
  struct Sender {
    bool admit(uint64_t sequence);

    std::optional<ClockOffset> clock;
    uint64_t first = 0, newest = 0, packets = 0, turn = 0;
    int64_t lost = 0;
    std::bitset<kWindow> seen;  // by sequence number, modulo the window
    int comebacks = 0;          // lately, after another run of its identity had been heard
    int64_t came_back = 0;
  };
  using Senders = std::map<std::pair<std::string, uint32_t>, Sender>;

  std::nullopt_t refuse(Refusal reason);
  void make_room(bool among_regulars);
  bool shares_identity(Senders::iterator sender, int64_t arrived);

  Senders senders_;
  Senders::key_type key_;  // reused, so that a packet allocates nothing
  uint64_t turn_ = 0;
};

}  // namespace csi::streams
