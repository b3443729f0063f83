// Sorts the records of a Wi-Fi card's log into streams, however the bytes are chunked.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "formats/cards/records.h"
#include "formats/growing_floats.h"
#include "formats/wrapping_clock.h"

namespace csi::formats {

struct LogStart {
  const RecordFormat* format;
  size_t lead;  // bytes before the first record that are no damage
};

// The format of a log that begins with `head`. With `damaged`, its records may start anywhere.
std::optional<LogStart> recognise_log(Bytes head, bool damaged);

// What the packets of one link have in common; see `CardPacket`.
struct CardLink {
  std::optional<std::array<uint8_t, 6>> transmitter;
  std::optional<uint8_t> frame_type;
  Card card;
  size_t tones, streams;
  uint16_t frame_mhz;
  bool is_he;
  int16_t tone_offset;
  std::vector<int16_t> listed_tones;
  uint16_t primary_mhz, centre_mhz, channel_mhz;

  auto fields() const {
    return std::tie(transmitter, frame_type, card, tones, streams, frame_mhz, is_he, tone_offset,
                    listed_tones, primary_mhz, centre_mhz, channel_mhz);
  }
  bool operator<(const CardLink& other) const { return fields() < other.fields(); }
};

struct AntennaColumns {
  std::vector<GrowingFloats> samples;  // for each stream: (packets, tones, real and imaginary)
  std::vector<int64_t> time_ns;
  std::vector<float> rssi;
  std::vector<uint16_t> sequence;  // empty where the log has no frames
};

struct CardBatch {
  std::map<CardLink, std::array<AntennaColumns, kMaxAntennas>> links;  // by connector
  std::array<uint64_t, kCardSkipReasons.size()> skipped{};
  size_t streams = 0;
};

class CardLogDecoder {
 public:
  explicit CardLogDecoder(LogStart start) : format_(*start.format), lead_(start.lead) {}

  // A record is held back until the next header, or the end, shows that it was not torn.
  void feed(Bytes bytes);
  void end();
  // Everything decoded since the last call.
  CardBatch take();

  // The bytes that are dealt with, how many of them were in no record, and where the first was.
  uint64_t offset() const { return offset_; }
  uint64_t lost_bytes() const { return lost_bytes_; }
  uint64_t damage_offset() const { return damage_offset_; }
  // After `end`: whether the log stops within a record, which starts at `offset`.
  bool is_cut() const { return done_ < pending_.size(); }

 private:
  void walk(bool at_end);
  void advance(size_t bytes);
  void lose(size_t bytes);
  CardSkip add(Bytes record);

  const RecordFormat& format_;
  size_t lead_;
  std::vector<uint8_t> pending_;
  size_t done_ = 0;         // of `pending_`
  bool searching_ = false;  // since the last damage
  uint64_t offset_ = 0, lost_bytes_ = 0, damage_offset_ = 0;
  WrappingClock clock_;
  CardBatch batch_;
};

}  // namespace csi::formats
