// Sorts Nexmon packets into streams of decoded samples, for files and live traffic alike.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "formats/container.h"
#include "formats/growing_floats.h"
#include "formats/nexmon.h"

namespace csi::formats {

// What the packets of one stream have in common.
struct StreamKey {
  std::string receiver;
  std::array<uint8_t, 6> transmitter;
  std::optional<uint8_t> frame_type;
  uint8_t core, spatial_stream;
  size_t width;
  Chip chip;
  Header header;
  std::optional<uint16_t> chanspec;

  auto fields() const {
    return std::tie(transmitter, frame_type, core, spatial_stream, width, chanspec, chip, header,
                    receiver);
  }
  bool operator<(const StreamKey& other) const { return fields() < other.fields(); }
};

struct StreamColumns {
  GrowingFloats samples;  // (packets, width, real and imaginary)
  std::vector<int64_t> time_ns;
  std::vector<float> rssi;         // empty where the header has none
  std::vector<uint16_t> sequence;  // likewise
  size_t suspect = 0;              // packets whose width contradicts their chanspec
};

// The payloads of other radios, which formats/decoded.py lays out and reads, are only sorted here.
struct DecodedPackets {
  using Key = std::tuple<std::string, std::string, size_t>;  // receiver, head, payload size
  std::string rows;                                          // what follows each one's head
  std::vector<int64_t> time_ns;
};

// The size of magic and description; 0 if this is no decoded packet.
size_t decoded_head_size(Bytes payload);

struct DatagramBatch {
  std::map<StreamKey, StreamColumns> streams;
  std::map<DecodedPackets::Key, DecodedPackets> decoded;
  std::array<uint64_t, kSkipReasons.size()> skipped{};
};

class DatagramDecoder {
 public:
  explicit DatagramDecoder(std::optional<Chip> chip) : chip_(chip) {}

  // Each returns whether the packet was CSI.
  bool add_record(const Record& record);
  bool add_payload(Bytes payload, int64_t time_ns, std::string_view receiver);

  // Everything added since the last call.
  DatagramBatch take();

 private:
  bool skip(Skip reason);
  bool add_decoded(Bytes payload, size_t head, int64_t time_ns, std::string_view receiver);
  StreamColumns* find_stream(const Packet& packet, std::string_view receiver);

  std::optional<Chip> chip_;
  DatagramBatch batch_;
  StreamKey key_{};  // reused, so that a packet allocates nothing
  decltype(DatagramBatch::streams)::value_type* last_stream_ = nullptr;
  std::array<std::optional<uint16_t>, kMaxWidth / 128 + 1> last_sound_chanspec_;  // by width
  std::vector<uint8_t> last_source_;
  std::string last_source_text_;
};

}  // namespace csi::formats
