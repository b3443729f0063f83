// Splits a pcap or pcapng byte stream into records, however the bytes are chunked.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "formats/bytes.h"

namespace csi::formats {

struct Record {
  Bytes frame;  // valid during the visit only
  uint16_t link_type;
  std::optional<int64_t> time_ns;
};

class ContainerWalker {
 public:
  using Visitor = std::function<void(const Record&)>;

  // One that `resumes` looks for the next record after damage. Any other stops there for good.
  explicit ContainerWalker(bool resumes) : resumes_(resumes) {}

  // Visits each record that `bytes` completes.
  void feed(Bytes bytes, const Visitor& visit);

  // The first damage, or null, and where it starts.
  const char* damage() const { return damage_; }
  uint64_t damage_offset() const { return damage_offset_; }
  // The bytes so far, but for those of an unfinished record, and how many of them were passed over.
  uint64_t offset() const { return offset_; }
  uint64_t lost_bytes() const { return lost_bytes_ + (searching_ ? pending_.size() : 0); }
  // Whether the stream would be cut if it ended here.
  bool inside_record() const { return !pending_.empty() && !searching_; }

 private:
  // A unit is what the stream is made of: a file header, a record or a block.
  enum class Kind { kPcapHeader, kPcapRecord, kSection, kBlock };
  struct Unit {
    Kind kind;
    size_t size;  // a lower bound while it exceeds the bytes at hand
  };
  struct Interface {
    uint16_t link_type;
    uint64_t ticks_per_second;
    int64_t offset_seconds;
  };

  void fail(const char* cause);
  bool starts_unit(Bytes bytes) const;
  Unit measure(Bytes bytes);
  void consume(Kind kind, Bytes unit, const Visitor& visit);
  void read_pcap_header(Bytes header);
  void read_block(Bytes block, const Visitor& visit);
  void read_interface(Bytes body);
  void read_packet_block(Bytes body, uint32_t interface, const Visitor& visit);
  template <typename T>
  T load(Bytes bytes, size_t at) const;

  std::optional<Kind> body_;  // what follows the last file or section header
  bool swapped_ = false;
  size_t record_header_ = 0;
  std::vector<Interface> interfaces_;
  std::vector<uint8_t> pending_;
  const bool resumes_;
  bool searching_ = false;  // since the last damage
  uint64_t offset_ = 0, lost_bytes_ = 0, damage_offset_ = 0;
  const char* damage_ = nullptr;
};

}  // namespace csi::formats
