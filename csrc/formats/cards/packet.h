// One measurement of a Wi-Fi card or software radio, in terms that all their logs share.
#pragma once

#include <array>
#include <optional>

#include "formats/bytes.h"

namespace csi::formats {

inline constexpr size_t kMaxAntennas = 8, kMaxCardTones = 4096;

enum class Card : uint8_t { kIwl5300, kQca9300, kAx200, kAx210, kAx2xx, kUsrp, kSdr };
inline constexpr std::array kCardNames = {"iwl5300", "qca9300", "ax200", "ax210",
                                          "ax2xx",   "usrp",    "sdr"};

enum class Packing : uint8_t {
  kBytesAfter3Bits,  // Intel 5300: for each tone 3 spare bits, then int8 pairs by antenna, stream
  kTenBits,          // QCA9300: 10-bit pairs, imaginary first, by tone, stream, antenna
  kInt16,            // Intel AX: pairs by antenna, stream, tone
  kInt16ImaginaryFirst,
  kFloat,  // software radios: pairs placed by `CardPacket::strides`
  kDouble,
};

struct CardPacket {
  Card card;
  Packing packing;
  Bytes samples;
  size_t tones, antennas, streams;
  std::array<size_t, 3> strides{};  // in samples: of a tone, a stream and an antenna
  std::array<uint8_t, kMaxAntennas> connectors{0, 1, 2, 3,
                                               4, 5, 6, 7};  // of each antenna; distinct

  uint16_t frame_mhz = 0;  // the frame's width; 0 here and below is unknown
  bool is_he = false;      // 802.11ax, whose tones are four times as dense
  int16_t tone_offset = 0;
  Bytes listed_tones;  // int16, where the log has them
  uint16_t primary_mhz = 0, centre_mhz = 0, channel_mhz = 0;

  Bytes transmitter;
  std::optional<uint8_t> frame_type;
  uint16_t sequence = 0;
  uint64_t counter_us = 0;
  std::optional<int64_t> time_ns;  // where the log has a better clock than the counter
  float rssi_dbm = 0;
};

// Whether `samples` is long enough for the counts, and those are within the limits.
bool is_complete(const CardPacket& packet);
// The tones, but for the filler that AX firmware leaves in the middle of 160 MHz.
size_t kept_tones(const CardPacket& packet);
// Whether the samples are numbers of a sane size. Only floating-point ones can fail.
bool is_finite(const CardPacket& packet);
// Writes `kept_tones` pairs of real and imaginary part.
void unpack(const CardPacket& packet, size_t antenna, size_t stream, float* out);

}  // namespace csi::formats
