#include "formats/container.h"

#include <algorithm>

namespace csi::formats {
namespace {

constexpr uint32_t kPcapMicro = 0xa1b2c3d4, kPcapNano = 0xa1b23c4d, kPcapModified = 0xa1b2cd34;
constexpr uint32_t kSectionBlock = 0x0a0d0d0a, kByteOrderMark = 0x1a2b3c4d;
constexpr uint32_t kInterfaceBlock = 1, kOldPacketBlock = 2, kSimpleBlock = 3, kPacketBlock = 6;
constexpr uint16_t kEndOfOptions = 0, kResolutionOption = 9, kOffsetOption = 14;

constexpr size_t kProbeBytes = 12;  // enough to tell any unit's kind and size
constexpr size_t kSearchBytes = 16;
constexpr uint32_t kUdpFrameBytes = 28;  // at the least
constexpr size_t kPcapHeaderBytes = 24;
constexpr uint32_t kMaxFrameBytes = 256 << 10;  // libpcap's largest snapshot length
constexpr uint32_t kMaxBlockBytes = 16 << 20;
constexpr size_t kMaxInterfaces = 1 << 16;
constexpr int64_t kMaxSeconds = int64_t{1} << 33;  // keeps nanoseconds within int64
constexpr int64_t kNano = 1'000'000'000;

bool is_pcap_magic(uint32_t magic) {
  return magic == kPcapMicro || magic == kPcapNano || magic == kPcapModified;
}

// Checking the major version too tells a header from a record's time, in files joined by `cat`.
bool is_pcap_header(Bytes bytes) {
  const auto magic = bytes.little<uint32_t>(0);
  return (is_pcap_magic(magic) && bytes.little<uint16_t>(4) == 2) ||
         (is_pcap_magic(__builtin_bswap32(magic)) && bytes.big16(4) == 2);
}

bool is_section(Bytes bytes) {
  const auto mark = bytes.little<uint32_t>(8);
  return bytes.little<uint32_t>(0) == kSectionBlock &&
         (mark == kByteOrderMark || mark == __builtin_bswap32(kByteOrderMark));
}

// The top bit picks base 2 or base 10. Returns 0 where the result would overflow.
uint64_t ticks_per_second(uint8_t resolution) {
  const int exponent = resolution & 0x7f;
  if (resolution & 0x80) return exponent < 64 ? uint64_t{1} << exponent : 0;
  uint64_t ticks = exponent < 20;
  for (int i = 0; i < exponent; ++i) ticks *= 10;
  return ticks;
}

std::optional<int64_t> nanoseconds(uint64_t ticks, uint64_t per_second, int64_t offset_seconds) {
  if (per_second == 0 || ticks / per_second >= kMaxSeconds) return std::nullopt;
  const int64_t seconds = static_cast<int64_t>(ticks / per_second) +
                          std::clamp(offset_seconds, -kMaxSeconds, kMaxSeconds);
  if (seconds < 0 || seconds >= kMaxSeconds) return std::nullopt;
  const double fraction = static_cast<double>(ticks % per_second) / per_second;
  return seconds * kNano + static_cast<int64_t>(fraction * kNano + 0.5);
}

}  // namespace

template <typename T>
T ContainerWalker::load(Bytes bytes, size_t at) const {
  uint8_t copy[sizeof(T)];
  std::memcpy(copy, bytes.data + at, sizeof copy);
  if (swapped_) std::reverse(copy, copy + sizeof copy);
  return Bytes{copy, sizeof copy}.little<T>(0);
}

void ContainerWalker::feed(Bytes bytes, const Visitor& visit) {
  while (!damage_ || (resumes_ && body_)) {
    const bool in_place = pending_.empty();
    const Bytes at_hand = in_place ? bytes : Bytes{pending_.data(), pending_.size()};
    const Unit unit = measure(at_hand);
    if (unit.size <= at_hand.size) {
      if (!searching_) consume(unit.kind, at_hand.slice(0, unit.size), visit);
      offset_ += unit.size;
      if (searching_) lost_bytes_ += unit.size;
      if (in_place) {
        bytes = bytes.from(unit.size);
      } else {
        pending_.erase(pending_.begin(), pending_.begin() + unit.size);
      }
    } else if (bytes.size > 0) {
      const size_t wanted = std::min(unit.size - pending_.size(), bytes.size);
      pending_.insert(pending_.end(), bytes.data, bytes.data + wanted);
      bytes = bytes.from(wanted);
    } else {
      return;
    }
  }
}

void ContainerWalker::fail(const char* cause) {
  if (!damage_) damage_ = cause, damage_offset_ = offset_;
  searching_ = true;
}

// Stricter than `measure`, since it is tried on every byte after damage.
bool ContainerWalker::starts_unit(Bytes bytes) const {
  if (is_pcap_header(bytes) || is_section(bytes)) return true;
  const auto word = [&](size_t index) { return load<uint32_t>(bytes, 4 * index); };
  if (body_ == Kind::kBlock) {
    return word(0) == kPacketBlock && word(1) > kUdpFrameBytes && word(1) <= kMaxFrameBytes &&
           word(2) < interfaces_.size();
  }
  return word(1) < interfaces_.front().ticks_per_second && word(2) == word(3) &&
         word(2) >= kUdpFrameBytes && word(2) <= UINT16_MAX;
}

// While `searching_`, the unit is one byte to pass over.
ContainerWalker::Unit ContainerWalker::measure(Bytes bytes) {
  constexpr Unit kOneByte{Kind::kBlock, 1};
  const size_t needed = searching_ ? kSearchBytes : kProbeBytes;
  if (bytes.size < needed) return {Kind::kBlock, needed};
  if (searching_ && !starts_unit(bytes)) return kOneByte;
  searching_ = false;
  if (is_pcap_header(bytes)) return {Kind::kPcapHeader, kPcapHeaderBytes};

  const bool section = is_section(bytes);
  if (section) swapped_ = bytes.little<uint32_t>(8) != kByteOrderMark;
  if (section || body_ == Kind::kBlock) {
    const auto size = load<uint32_t>(bytes, 4);
    if (size < kProbeBytes || size % 4 || size > kMaxBlockBytes) {
      fail("a block has an impossible length");
      return kOneByte;
    }
    return {section ? Kind::kSection : Kind::kBlock, size};
  }
  if (!body_) {
    fail("there is no pcap or pcapng header");
    return kOneByte;
  }
  // A length of 0 is what a power cut leaves: a tail of zeros.
  const auto captured = load<uint32_t>(bytes, 8);
  if (captured == 0 || captured > kMaxFrameBytes) fail("a record has an impossible length");
  return searching_ ? kOneByte : Unit{Kind::kPcapRecord, record_header_ + captured};
}

void ContainerWalker::consume(Kind kind, Bytes unit, const Visitor& visit) {
  switch (kind) {
    case Kind::kPcapHeader:
      return read_pcap_header(unit);
    case Kind::kPcapRecord: {
      const Interface& link = interfaces_.front();
      const int64_t tick_ns = link.ticks_per_second == kNano ? 1 : 1000;
      const int64_t time = load<uint32_t>(unit, 0) * kNano + load<uint32_t>(unit, 4) * tick_ns;
      return visit({unit.from(record_header_), link.link_type, time});
    }
    case Kind::kSection:
      body_ = Kind::kBlock;
      return interfaces_.clear();
    case Kind::kBlock:
      return read_block(unit, visit);
  }
}

void ContainerWalker::read_pcap_header(Bytes header) {
  swapped_ = !is_pcap_magic(header.little<uint32_t>(0));
  const auto magic = load<uint32_t>(header, 0);
  body_ = Kind::kPcapRecord;
  record_header_ = magic == kPcapModified ? 24 : 16;
  // The upper half of the link field describes frame checksums.
  const auto link_type = static_cast<uint16_t>(load<uint32_t>(header, 20));
  interfaces_ = {{link_type, ticks_per_second(magic == kPcapNano ? 9 : 6), 0}};
}

void ContainerWalker::read_block(Bytes block, const Visitor& visit) {
  if (load<uint32_t>(block, block.size - 4) != block.size) {
    fail("a block's two lengths disagree");
    return;
  }
  const Bytes body = block.slice(8, block.size - 12);
  const auto type = load<uint32_t>(block, 0);
  if (type == kInterfaceBlock) {
    read_interface(body);
  } else if (type == kSimpleBlock) {
    visit({{}, 0, std::nullopt});
  } else if (type == kPacketBlock || type == kOldPacketBlock) {
    // An empty body reads the trailing length here, and is refused next.
    const uint32_t index = type == kPacketBlock ? load<uint32_t>(body, 0) : load<uint16_t>(body, 0);
    read_packet_block(body, index, visit);
  }
}

void ContainerWalker::read_interface(Bytes body) {
  if (body.size < 8 || interfaces_.size() == kMaxInterfaces) {
    fail("an interface block is malformed");
    return;
  }
  Interface link{load<uint16_t>(body, 0), ticks_per_second(6), 0};
  for (Bytes options = body.from(8); options.size >= 4;) {
    const auto code = load<uint16_t>(options, 0);
    const size_t length = load<uint16_t>(options, 2), padded = 4 + (length + 3) / 4 * 4;
    if (code == kEndOfOptions || padded > options.size) break;
    if (code == kResolutionOption && length == 1) {
      link.ticks_per_second = ticks_per_second(options[4]);
    }
    if (code == kOffsetOption && length == 8) link.offset_seconds = load<int64_t>(options, 4);
    options = options.from(padded);
  }
  interfaces_.push_back(link);
}

void ContainerWalker::read_packet_block(Bytes body, uint32_t interface, const Visitor& visit) {
  constexpr size_t kFrameAt = 20;
  if (body.size < kFrameAt || load<uint32_t>(body, 12) > body.size - kFrameAt ||
      interface >= interfaces_.size()) {
    fail("a packet block is malformed");
    return;
  }
  const Interface& link = interfaces_[interface];
  const uint64_t ticks = uint64_t{load<uint32_t>(body, 4)} << 32 | load<uint32_t>(body, 8);
  visit({body.slice(kFrameAt, load<uint32_t>(body, 12)), link.link_type,
         nanoseconds(ticks, link.ticks_per_second, link.offset_seconds)});
}

}  // namespace csi::formats
