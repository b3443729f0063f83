// The Linux 802.11n CSI Tool, the Atheros CSI Tool and FeitCSI. PicoScenes has its own file.
#include "formats/cards/records.h"

#include <algorithm>
#include <cmath>

namespace csi::formats {
namespace {

constexpr size_t kMostSpareBytes = 32;  // that a modified logger adds to a record, such as a date

bool is_count(size_t count, size_t most) { return count >= 1 && count <= most; }

void read_transmitter(Bytes address, CardPacket& packet) {
  if (address.little<uint32_t>(0) || address.little<uint16_t>(4)) packet.transmitter = address;
}

// Intel 5300: a big-endian u16 length, the code of a firmware message, and the message. CSI has
//   3 u32 time, 11 antennas, 12 streams, 13 three RSSI, 17 gain, 18 antenna selection,
//   19 u16 length of the samples, 21 u16 rate flags, 23 samples
constexpr uint8_t kBeamformingCode = 0xbb;
constexpr size_t kIntelHeader = 23;

RecordExtent measure_intel(Bytes bytes) {
  if (bytes.size < 3) return {3};
  const size_t size = 2 + bytes.big16(0);
  if (bytes[2] != kBeamformingCode) {
    // What else the driver's connector_log can ask for: frames, noise and status.
    constexpr std::array kOthers = {0xc0, 0xc1, 0xc3, 0xc5, 0xd0, 0xd1, 0x1c};
    const bool known = std::find(kOthers.begin(), kOthers.end(), bytes[2]) != kOthers.end();
    return {known && size > 3 && size <= 8192 ? size : 0};
  }
  if (bytes.size < kIntelHeader) return {kIntelHeader};
  const size_t length = bytes.little<uint16_t>(19), spare = size - kIntelHeader - length;
  const bool sound = is_count(bytes[11], 3) && is_count(bytes[12], 3) &&
                     length == 60u * bytes[11] * bytes[12] + 12 && spare <= kMostSpareBytes;
  return {sound ? size : 0, sound};
}

CardSkip parse_intel(Bytes record, CardPacket& packet) {
  if (record[2] != kBeamformingCode) return CardSkip::kNoCsi;
  packet.card = Card::kIwl5300;
  packet.packing = Packing::kBytesAfter3Bits;
  packet.samples = record.from(kIntelHeader);
  packet.tones = 30;
  packet.antennas = record[11];
  packet.streams = record[12];
  read_antenna_selection(record[18], packet);
  packet.frame_mhz = record.little<uint16_t>(21) & 0x800 ? 40 : 20;
  packet.counter_us = record.little<uint32_t>(3);
  constexpr float kNepersPerDb = 0.23025851f, kOffsetDb = 44;
  float power = 0;
  for (size_t at = 13; at < 16; ++at) power += record[at] ? std::exp(record[at] * kNepersPerDb) : 0;
  if (power > 0) packet.rssi_dbm = std::log(power) / kNepersPerDb - kOffsetDb - record[17];
  return CardSkip::kNone;
}

// Atheros, in the byte order of the machine that logged it:
//   0 u16 length of the rest, 2 u64 time, 10 u16 length of the samples, 12 u16 MHz, 15 noise,
//   17 is 40 MHz, 18 tones, 19 antennas, 20 streams, 21 RSSI, 25 u16 length of the frame,
//   27 samples, frame
constexpr size_t kAtherosHeader = 27;

template <bool kBig>
size_t load16(Bytes bytes, size_t at) {
  return kBig ? bytes.big16(at) : bytes.little<uint16_t>(at);
}

template <bool kBig>
RecordExtent measure_atheros(Bytes bytes) {
  if (bytes.size < kAtherosHeader) return {kAtherosHeader};
  const size_t length = load16<kBig>(bytes, 10), mhz = load16<kBig>(bytes, 12);
  const size_t least = kAtherosHeader + length + load16<kBig>(bytes, 25);
  // A PC that stores a router's records writes the outer length in its own order.
  const size_t size = 2 + load16<!kBig>(bytes, 0) == least ? least : 2 + load16<kBig>(bytes, 0);
  if (size - least > kMostSpareBytes) return {};
  const size_t tones = bytes[18], needed = tones * bytes[19] * bytes[20] * 20 / 8;
  return {size, (tones == 56 || tones == 114) && is_count(bytes[19], 3) && is_count(bytes[20], 3) &&
                    length >= needed && length <= 3 * needed && mhz >= 2000 && mhz <= 6500};
}

template <bool kBig>
CardSkip parse_atheros(Bytes record, CardPacket& packet) {
  const size_t length = load16<kBig>(record, 10);
  if (!length) return CardSkip::kNoCsi;
  if (record[18] != 56 && record[18] != 114) return CardSkip::kImpossible;
  packet.card = Card::kQca9300;
  packet.packing = Packing::kTenBits;
  packet.samples = record.slice(kAtherosHeader, length);
  packet.tones = record[18];
  packet.antennas = record[19];
  packet.streams = record[20];
  packet.frame_mhz = packet.channel_mhz = packet.tones == 56 ? 20 : 40;
  packet.primary_mhz = static_cast<uint16_t>(load16<kBig>(record, 12));
  const auto counter = record.little<uint64_t>(2);
  packet.counter_us = kBig ? __builtin_bswap64(counter) : counter;
  // RSSI counts from the noise floor, which the tool leaves at 0 and ath9k takes as -95 dBm.
  const auto noise = static_cast<int8_t>(record[15]), rssi = static_cast<int8_t>(record[21]);
  if (rssi != -128) packet.rssi_dbm = static_cast<float>(rssi + (noise < 0 ? noise : -95));
  read_mac_header(record.slice(kAtherosHeader + length, load16<kBig>(record, 25)), packet);
  return CardSkip::kNone;
}

// FeitCSI stores the header of Intel's firmware as it is:
//   0 u32 length of the samples, 46 antennas, 47 streams, 52 u32 tones, 60 two u32 RSSI in -dBm,
//   68 transmitter, 88 u32 time, 92 u32 rate flags, 272 samples
constexpr size_t kFeitHeader = 272;

RecordExtent measure_feit(Bytes bytes) {
  if (bytes.size < 56) return {kFeitHeader};
  const size_t length = bytes.little<uint32_t>(0), tones = bytes.little<uint32_t>(52);
  const bool sound = is_count(bytes[46], 4) && is_count(bytes[47], 4) && tones >= 26 &&
                     tones <= kMaxCardTones && length == 4 * tones * bytes[46] * bytes[47];
  return {sound ? kFeitHeader + length : 0, sound};
}

CardSkip parse_feit(Bytes record, CardPacket& packet) {
  packet.card = Card::kAx2xx;
  packet.packing = Packing::kInt16;
  packet.samples = record.from(kFeitHeader);
  packet.tones = record.little<uint32_t>(52);
  packet.antennas = record[46];
  packet.streams = record[47];
  packet.is_he = (record.little<uint32_t>(92) >> 8 & 7) >= 4;
  packet.counter_us = record.little<uint32_t>(88);
  read_transmitter(record.slice(68, 6), packet);
  uint32_t strongest = 128;
  for (const size_t at : {60, 64}) {
    if (const auto rssi = record.little<uint32_t>(at)) strongest = std::min(strongest, rssi);
  }
  if (strongest < 128) packet.rssi_dbm = -static_cast<float>(strongest);
  return CardSkip::kNone;
}

}  // namespace

const RecordFormat kIntel5300{"intel5300", measure_intel, parse_intel};
const RecordFormat kAtherosLittle{"atheros", measure_atheros<false>, parse_atheros<false>};
const RecordFormat kAtherosBig{"atheros", measure_atheros<true>, parse_atheros<true>};
const RecordFormat kFeitCsi{"feitcsi", measure_feit, parse_feit};

void read_mac_header(Bytes frame, CardPacket& packet) {
  constexpr uint8_t kClearToSend = 0xc4, kAck = 0xd4;  // these name no transmitter
  if (frame.size < 16 || frame[0] == kClearToSend || frame[0] == kAck) return;
  read_transmitter(frame.slice(10, 6), packet);
  if (!packet.transmitter.size) return;  // the frame was blanked
  packet.frame_type = frame[0];
  if (frame.size >= 24) packet.sequence = frame.little<uint16_t>(22);
}

// The 5300 sorts its chains by strength, packet by packet, and says which connector each one has.
void read_antenna_selection(uint8_t selection, CardPacket& packet) {
  auto connectors = packet.connectors;
  unsigned seen = 1 << 3;  // there is no fourth
  for (size_t chain = 0; chain < packet.antennas; ++chain) {
    if (chain == 3) return;
    connectors[chain] = selection >> 2 * chain & 3;
    if (seen & 1 << connectors[chain]) return;
    seen |= 1 << connectors[chain];
  }
  packet.connectors = connectors;
}

}  // namespace csi::formats
