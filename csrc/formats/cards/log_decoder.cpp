#include "formats/cards/log_decoder.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace csi::formats {
namespace {

constexpr size_t kMaxStreams = 65536;
constexpr size_t kLongestMendedRecord = 1 << 18;
constexpr std::array kFormats = {&kPicoScenes, &kFeitCsi, &kIntel5300, &kAtherosLittle,
                                 &kAtherosBig};

// Whether `bytes` start with a row of records that has `wanted` certain ones, or is long.
bool starts_log(const RecordFormat& format, Bytes bytes, size_t wanted, size_t long_row) {
  for (size_t records = 1; records < long_row; ++records) {
    const RecordExtent record = format.measure(bytes);
    if (record.certain && --wanted == 0) return true;
    if (!record.size || record.size > bytes.size) return false;
    bytes = bytes.from(record.size);
  }
  return true;
}

// Where the first certain record starts after byte 0; `end` if none does before it.
size_t next_record(const RecordFormat& format, Bytes bytes, size_t end) {
  size_t at = 1;
  while (at < end && !format.measure(bytes.from(at)).certain) ++at;
  return at;
}

CardLink link_of(const CardPacket& p) {
  CardLink link{std::nullopt, p.frame_type,  p.card, kept_tones(p), p.streams,    p.frame_mhz,
                p.is_he,      p.tone_offset, {},     p.primary_mhz, p.centre_mhz, p.channel_mhz};
  if (p.transmitter.size) std::copy_n(p.transmitter.data, 6, link.transmitter.emplace().begin());
  for (size_t at = 0; at < p.listed_tones.size; at += 2) {
    link.listed_tones.push_back(p.listed_tones.little<int16_t>(at));
  }
  return link;
}

}  // namespace

std::optional<LogStart> recognise_log(Bytes head, bool damaged) {
  for (const RecordFormat* format : kFormats) {
    if (starts_log(*format, head, 1, SIZE_MAX)) return {{format, 0}};
  }
  // Some versions of the Atheros tool start with a byte that tells the order.
  if (head.size && (head[0] == 0xff || head[0] <= 1)) {
    const RecordFormat* format = head[0] == 0xff ? &kAtherosBig : &kAtherosLittle;
    if (starts_log(*format, head.from(1), 1, SIZE_MAX)) return {{format, 1}};
  }
  for (const RecordFormat* format : kFormats) {  // no CSI so far, as under a wrong connector_log
    if (starts_log(*format, head, 1, 9)) return {{format, 0}};
  }
  for (size_t at = 1; damaged && at < head.size; ++at) {
    for (const RecordFormat* format : kFormats) {
      const Bytes rest = head.from(at);
      if (format->measure(rest).certain && starts_log(*format, rest, 2, 9)) return {{format, 0}};
    }
  }
  return std::nullopt;
}

void CardLogDecoder::feed(Bytes bytes) {
  if (done_ >= pending_.size() / 2) {
    pending_.erase(pending_.begin(), pending_.begin() + std::exchange(done_, 0));
  }
  pending_.insert(pending_.end(), bytes.data, bytes.data + bytes.size);
  if (lead_ && bytes.size) advance(std::exchange(lead_, 0));
  walk(false);
}

void CardLogDecoder::end() { walk(true); }

CardBatch CardLogDecoder::take() { return std::exchange(batch_, {}); }

void CardLogDecoder::walk(bool at_end) {
  while (done_ < pending_.size()) {
    const Bytes rest{pending_.data() + done_, pending_.size() - done_};
    auto [size, certain] = format_.measure(rest);
    const bool is_record = size && (certain || !searching_);
    if (!at_end && rest.size < (is_record ? size : 0) + kRecordHeadBytes) return;
    if (!is_record) {
      lose(1);
      continue;
    }
    if (size > rest.size || !format_.measure(rest.from(size)).size) {
      // A record that lost bytes, or its end, has the start of the next one inside.
      const size_t end = std::min(size, rest.size);
      if (const size_t next = next_record(format_, rest, end); next < end) {
        lose(next);
        continue;
      }
      if (size > rest.size) return;
      // Its length may be what is damaged. Then it makes sense only up to the next record.
      if (CardPacket packet{}; certain && &format_ == &kPicoScenes &&
                               format_.parse(rest.slice(0, size), packet) != CardSkip::kNone) {
        const size_t reach = std::min(rest.size, kLongestMendedRecord);
        const size_t next = next_record(format_, rest, reach);
        if (!at_end && next == rest.size) return;
        if (next > size && format_.parse(rest.slice(0, next), packet) == CardSkip::kNone) {
          size = next;
        }
      }
    }
    if (const CardSkip skip = add(rest.slice(0, size)); skip != CardSkip::kNone) {
      ++batch_.skipped[static_cast<size_t>(skip)];
    }
    searching_ = false;
    advance(size);
  }
}

void CardLogDecoder::advance(size_t bytes) {
  done_ += bytes;
  offset_ += bytes;
}

void CardLogDecoder::lose(size_t bytes) {
  if (!lost_bytes_) damage_offset_ = offset_;
  lost_bytes_ += bytes;
  searching_ = true;
  advance(bytes);
}

CardSkip CardLogDecoder::add(Bytes record) {
  CardPacket packet{};
  if (const CardSkip skip = format_.parse(record, packet); skip != CardSkip::kNone) return skip;
  if (!is_complete(packet) || !is_finite(packet)) return CardSkip::kImpossible;
  CardLink link = link_of(packet);
  const size_t tones = link.tones;
  auto found = batch_.links.find(link);
  if (found == batch_.links.end()) {
    if (batch_.streams >= kMaxStreams) return CardSkip::kTooManyStreams;
    batch_.streams += packet.antennas * packet.streams;
    found = batch_.links.try_emplace(std::move(link)).first;
  }
  const int64_t time_ns = packet.time_ns.value_or(clock_.unwrapped_us(packet.counter_us) * 1000);
  for (size_t antenna = 0; antenna < packet.antennas; ++antenna) {
    AntennaColumns& columns = found->second[packet.connectors[antenna]];
    columns.samples.resize(packet.streams);
    for (size_t stream = 0; stream < packet.streams; ++stream) {
      unpack(packet, antenna, stream, columns.samples[stream].extend(2 * tones));
    }
    columns.time_ns.push_back(time_ns);
    columns.rssi.push_back(packet.rssi_dbm ? packet.rssi_dbm
                                           : std::numeric_limits<float>::quiet_NaN());
    if (packet.frame_type) columns.sequence.push_back(packet.sequence);
  }
  return CardSkip::kNone;
}

}  // namespace csi::formats
