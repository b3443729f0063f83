#include "formats/decoder.h"

#include <cmath>
#include <tuple>
#include <utility>

#include "formats/frame.h"

namespace csi::formats {
namespace {

constexpr size_t kMaxStreams = 65536;

}  // namespace

size_t decoded_head_size(Bytes payload) {
  constexpr uint32_t kMagic = 0x44495343;  // "CSID"
  if (payload.size < 6 || payload.little<uint32_t>(0) != kMagic) return 0;
  const size_t head = 6 + payload.little<uint16_t>(4);
  return head < payload.size ? head : 0;
}

bool DatagramDecoder::add_record(const Record& record) {
  if (!record.time_ns) return skip(Skip::kNoTime);
  Datagram datagram;
  const Skip reason = parse_frame(record.frame, record.link_type, datagram);
  if (reason != Skip::kNone) return skip(reason);

  const uint8_t *first = datagram.source.data, *last = first + datagram.source.size;
  if (!std::equal(first, last, last_source_.begin(), last_source_.end())) {
    last_source_.assign(first, last);
    last_source_text_ = address_text(datagram.source);
  }
  return add_payload(datagram.payload, *record.time_ns, last_source_text_);
}

bool DatagramDecoder::add_payload(Bytes payload, int64_t time_ns, std::string_view receiver) {
  if (const size_t head = decoded_head_size(payload)) {
    return add_decoded(payload, head, time_ns, receiver);
  }
  Packet packet;
  const Skip reason = parse_payload(payload, chip_, packet);
  if (reason != Skip::kNone) return skip(reason);
  StreamColumns* stream = find_stream(packet, receiver);
  if (!stream) return skip(Skip::kTooManyStreams);

  decode_samples(packet, stream->samples.extend(2 * packet.width()));
  stream->time_ns.push_back(time_ns);
  if (packet.rssi) stream->rssi.push_back(*packet.rssi == 0 ? NAN : *packet.rssi);
  if (packet.sequence) stream->sequence.push_back(*packet.sequence);
  stream->suspect += packet.contradicts_chanspec();
  return true;
}

bool DatagramDecoder::add_decoded(Bytes payload, size_t head, int64_t time_ns,
                                  std::string_view receiver) {
  const std::string_view bytes(reinterpret_cast<const char*>(payload.data), payload.size);
  DecodedPackets::Key key(receiver, bytes.substr(0, head), payload.size);
  if (batch_.decoded.size() == kMaxStreams && !batch_.decoded.count(key)) {
    return skip(Skip::kTooManyStreams);
  }
  DecodedPackets& packets = batch_.decoded[std::move(key)];
  packets.rows += bytes.substr(head);
  packets.time_ns.push_back(time_ns);
  return true;
}

DatagramBatch DatagramDecoder::take() {
  last_stream_ = nullptr;
  return std::exchange(batch_, {});
}

bool DatagramDecoder::skip(Skip reason) {
  ++batch_.skipped[static_cast<size_t>(reason)];
  return false;
}

StreamColumns* DatagramDecoder::find_stream(const Packet& packet, std::string_view receiver) {
  // A packet measured just before the radio was retuned carries the new chanspec. It belongs
  // with the last packets of its own width.
  std::optional<uint16_t>& sound = last_sound_chanspec_[packet.width() / 128];
  const bool suspect = packet.contradicts_chanspec();
  if (!suspect) sound = packet.chanspec;

  key_.receiver = receiver;
  key_.transmitter = packet.transmitter;
  key_.frame_type = packet.frame_type;
  key_.core = packet.core;
  key_.spatial_stream = packet.spatial_stream;
  key_.width = packet.width();
  key_.chip = packet.chip;
  key_.header = packet.header;
  key_.chanspec = suspect && sound ? sound : packet.chanspec;
  if (!last_stream_ || last_stream_->first.fields() != key_.fields()) {
    if (batch_.streams.size() == kMaxStreams && !batch_.streams.count(key_)) return nullptr;
    last_stream_ = &*batch_.streams.try_emplace(key_).first;
  }
  return &last_stream_->second;
}

}  // namespace csi::formats
