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

  // Visits each record that `bytes` completes. Does nothing once the stream is damaged.
  void feed(Bytes bytes, const Visitor& visit);

  // Why the walk stopped for good, or null.
  const char* damage() const { return damage_; }
  // The bytes of whole headers, records and blocks so far.
  uint64_t offset() const { return offset_; }
  // Whether the stream would be cut if it ended here.
  bool inside_record() const { return !pending_.empty(); }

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
  uint64_t offset_ = 0;
  const char* damage_ = nullptr;
};

}  // namespace csi::formats
