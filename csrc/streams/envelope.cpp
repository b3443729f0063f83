#include "streams/envelope.h"

#include "streams/timing.h"

namespace csi::streams {
namespace {

constexpr size_t kHeader = 36, kLongestIdentity = 64;
constexpr uint8_t kVersion = 1, kRecorded = 1;

constexpr int64_t kMemorySeconds = 16;  // crystals drift apart by about a millisecond in that time
constexpr int64_t kJump = kSecond / 2;  // a delay above this that lasts as long is a clock set back

// Newcomers and regulars have this many places each, so a flood cannot push out a working relay.
constexpr size_t kPlaces = 256;
constexpr uint64_t kRegular = 16;  // packets, after which a sender is no stray
// A relay that restarts leaves a few stragglers. Two that take turns this often are two relays.
constexpr int kComebacks = 3;
constexpr int64_t kComebackMemory = 2 * kSecond;

bool starts_with(formats::Bytes bytes, std::string_view magic) {
  return bytes.size >= magic.size() && !std::memcmp(bytes.data, magic.data(), magic.size());
}

}  // namespace

int64_t ClockOffset::update(int64_t sent, int64_t arrived) {
  const Minimum now{arrived / kSecond, shifted(arrived, -sent)};
  if (now.difference - offset_ < kJump) {
    late_since_.reset();
  } else if (!late_since_) {
    late_since_ = arrived;
  } else if (arrived - *late_since_ > kJump) {
    minima_.clear();
  }
  if (!minima_.empty() && now.second < minima_.back().second - kMemorySeconds) {
    minima_.clear();  // our own clock has been set back
  }
  if (!minima_.empty() && now.second <= minima_.back().second) {
    minima_.back().difference = std::min(minima_.back().difference, now.difference);
    return offset_ = std::min(offset_, now.difference);
  }
  minima_.push_back(now);
  while (minima_.front().second <= now.second - kMemorySeconds) minima_.erase(minima_.begin());
  offset_ = now.difference;
  for (const Minimum& each : minima_) offset_ = std::min(offset_, each.difference);
  return offset_;
}

bool Opener::is_envelope(formats::Bytes datagram) { return starts_with(datagram, "CSIR"); }

bool Opener::is_payload(formats::Bytes datagram) {
  return starts_with(datagram, "\x11\x11") || starts_with(datagram, "CSID");
}

bool Opener::Sender::admit(uint64_t sequence) {
  if (!packets) {
    first = newest = sequence;
  } else if (sequence > newest) {
    const uint64_t ahead = sequence - newest;
    for (uint64_t n = 0; n < std::min<uint64_t>(ahead, kWindow); ++n)
      seen[(sequence - n) % kWindow] = false;
    lost += std::min<uint64_t>(ahead - 1, UINT32_MAX);
    newest = sequence;
  } else if (newest - sequence >= kWindow || seen[sequence % kWindow]) {
    return false;
  } else {
    lost -= sequence > first;
  }
  seen[sequence % kWindow] = true;
  ++packets;
  return true;
}

std::optional<Received> Opener::open(formats::Bytes datagram, int64_t arrived) {
  if (datagram.size < kHeader) return refuse(kDamaged);
  if (datagram[4] != kVersion) return refuse(datagram[4] > kVersion ? kNewer : kDamaged);
  const size_t length = datagram.little<uint16_t>(6), start = kHeader + length;
  const auto sent = datagram.little<int64_t>(28);
  int64_t time = datagram.little<int64_t>(20);
  if (length > kLongestIdentity || datagram.size < start || !is_payload(datagram.from(start)) ||
      std::min(time, sent) < 0 || std::max(time, sent) > kMaxTime) {
    return refuse(kDamaged);
  }

  const std::string_view identity(reinterpret_cast<const char*>(datagram.data + kHeader), length);
  key_.first = identity;
  key_.second = datagram.little<uint32_t>(8);
  auto found = senders_.find(key_);
  if (found == senders_.end()) {
    make_room(false);
    found = senders_.try_emplace(key_).first;
    if (!(datagram[5] & kRecorded)) found->second.clock.emplace();
  }
  Sender& sender = found->second;
  const int64_t lost = sender.lost;
  if (!sender.admit(datagram.little<uint64_t>(12))) return refuse(kDuplicate);
  refused[kLost] += sender.lost - lost;
  const bool is_shared = shares_identity(found, arrived);
  sender.turn = ++turn_;
  if (sender.packets == kRegular) make_room(true);
  if (sender.clock) {
    time =
        std::max<int64_t>(0, std::min(shifted(time, sender.clock->update(sent, arrived)), arrived));
  }
  if (is_shared) return refuse(kSharedIdentity);
  return Received{identity, time, datagram.from(start)};
}

bool Opener::shares_identity(Senders::iterator found, int64_t arrived) {
  Sender& sender = found->second;
  const std::string& identity = found->first.first;
  while (found != senders_.begin() && std::prev(found)->first.first == identity) --found;
  bool came_back = false, is_shared = false;
  for (; found != senders_.end() && found->first.first == identity; ++found) {
    Sender& each = found->second;
    if (arrived - each.came_back > kComebackMemory) each.comebacks = 0;
    came_back |= sender.turn && each.turn > sender.turn && each.packets > 1;
    is_shared |= each.comebacks >= kComebacks;
  }
  if (came_back) {
    sender.comebacks = std::min(sender.comebacks + 1, kComebacks);
    sender.came_back = arrived;
  }
  return is_shared;
}

std::vector<std::string> Opener::shared_identities(int64_t now) const {
  std::vector<std::string> found;
  for (const auto& [key, sender] : senders_) {
    const bool is_shared =
        sender.comebacks >= kComebacks && now - sender.came_back <= kComebackMemory;
    if (is_shared && (found.empty() || found.back() != key.first)) found.push_back(key.first);
  }
  return found;
}

void Opener::make_room(bool among_regulars) {
  if (senders_.size() < kPlaces) return;
  size_t count = 0;
  auto oldest = senders_.end();
  for (auto each = senders_.begin(); each != senders_.end(); ++each) {
    if ((each->second.packets >= kRegular) != among_regulars) continue;
    if (!count++ || each->second.turn < oldest->second.turn) oldest = each;
  }
  if (count >= kPlaces) senders_.erase(oldest);
}

std::map<std::string, Opener::Status> Opener::senders() const {
  std::map<std::string, Status> found;
  std::map<std::string, uint64_t> turns;
  for (const auto& [key, sender] : senders_) {
    if (sender.packets < kRegular || sender.turn < turns[key.first]) continue;
    turns[key.first] = sender.turn;
    const auto offset = sender.clock ? std::optional(sender.clock->offset()) : std::nullopt;
    found[key.first] = {offset, sender.packets, sender.lost};
  }
  return found;
}

std::nullopt_t Opener::refuse(Refusal reason) {
  ++refused[reason];
  return std::nullopt;
}

}  // namespace csi::streams
