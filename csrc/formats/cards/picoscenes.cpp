// PicoScenes' .csi files, after RXS-Parsing-Core. Little-endian.
//
// A frame: u32 length of the rest, u32 magic, u16 version, u8 count of segments, from version 2 a
// u16 count of MPDUs, the segments, and the MPDUs, from version 2 each behind a u32 length.
// A segment: u32 length of the rest, u8 length of its name, the name, u16 version, the content.
#include <algorithm>
#include <cmath>
#include <string_view>

#include "formats/cards/records.h"

namespace csi::formats {
namespace {

constexpr uint32_t kMagic = 0x20150315;
constexpr size_t kFrameHeader = 11, kMaxFrameBytes = 64 << 20;  // frames may hold baseband samples

struct FrameSegment {
  size_t version = 0;  // 0: the frame has none
  Bytes content;
};

std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data), bytes.size};
}

std::optional<Card> card_of(uint16_t device) {
  switch (device) {
    case 0x5300:
      return Card::kIwl5300;
    case 0x9300:
      return Card::kQca9300;
    case 0x2000:
      return Card::kAx200;
    case 0x2100:
      return Card::kAx210;
    case 0x1234:
      return Card::kUsrp;
    case 0x1000:
    case 0x24d2:
      return Card::kSdr;
    default:
      return std::nullopt;
  }
}

bool is_matrix(Bytes bytes) { return bytes.size > 5 && as_text(bytes.slice(0, 3)) == "BBv"; }

// "BBv1" or "BBv2", u8 count of axes, their sizes as u32 or u64, 'C' for complex, a letter and the
// bits of the type, 'C' or 'R' for column or row major, and the values. The axes are tone, stream,
// antenna and measurement; of several measurements in one frame the first is taken.
bool read_matrix(Bytes matrix, CardPacket& packet) {
  const size_t axes = matrix[4], axis_bytes = matrix[3] == '1' ? 4 : 8;
  const size_t type_at = 5 + axes * axis_bytes;
  if (axes > 4 || matrix.size < type_at + 4 || matrix[type_at] != 'C') return false;
  if (matrix[type_at + 1] != 'D' && matrix[type_at + 1] != 'F') return false;
  packet.packing = matrix[type_at + 1] == 'D' ? Packing::kDouble : Packing::kFloat;
  packet.samples = matrix.from(type_at + 4);
  std::array<size_t, 4> sizes{1, 1, 1, 1};
  for (size_t axis = 0; axis < axes; ++axis) {
    sizes[axis] = matrix.little<uint32_t>(5 + axis * axis_bytes);
    if (sizes[axis] - 1 >= 1 << 16) return false;
  }
  const auto [tones, streams, antennas, repeats] = sizes;
  packet.streams = streams;
  packet.antennas = antennas;
  packet.strides = {1, tones, tones * streams};
  if (matrix[type_at + 3] == 'R') {
    packet.strides = {streams * antennas * repeats, antennas * repeats, repeats};
  }
  return tones == packet.tones;
}

// u16 device, from version 4 u8 firmware, i8 kind of frame, u16 MHz, frequencies; and then
//   u16 tones, u8 streams, antennas and sounding streams, from version 3 u16 measurements,
//   u8 antenna selection, from version 2 i16 tone offset, u32 length of the rest
// A software radio's samples are a list of i16 tones and a matrix. From version 7 the matrix comes
// first and the length covers it alone; the tones follow, and then timing offsets.
CardSkip read_csi(FrameSegment segment, CardPacket& packet) {
  const auto [version, bytes] = segment;
  const size_t kind_at = version < 4 ? 2 : 3, tail = version == 1 ? 10 : version == 2 ? 12 : 14;
  size_t end = kind_at + 23 + tail;
  if (version > 4) {
    // Later versions put more frequencies before the counts. The length shows where those end.
    const size_t latest = std::min(end + 32, bytes.size);
    const auto ends_at = [&](size_t at) {
      const size_t length = segment.content.little<uint32_t>(at - 4);
      const Bytes rest = segment.content.from(at);
      return length == rest.size || (segment.version >= 7 && length < rest.size && is_matrix(rest));
    };
    while (end <= latest && !ends_at(end)) ++end;
    if (end > latest) return CardSkip::kUnknownVersion;
  }
  if (end > bytes.size) return CardSkip::kImpossible;

  const auto card = card_of(bytes.little<uint16_t>(0));
  if (!card) return CardSkip::kUnknownDevice;
  packet.card = *card;
  packet.is_he = static_cast<int8_t>(bytes[kind_at]) >= 3;
  packet.frame_mhz = bytes.little<uint16_t>(kind_at + 1);
  packet.tones = bytes.little<uint16_t>(end - tail);
  packet.streams = bytes[end - tail + 2];
  packet.antennas = bytes[end - tail + 3];
  packet.samples =
      bytes.slice(end, std::min<size_t>(bytes.little<uint32_t>(end - 4), bytes.size - end));
  if (!packet.tones || !packet.antennas || !packet.samples.size) return CardSkip::kNoCsi;

  const size_t size = packet.samples.size, list_bytes = 2 * packet.tones;
  if (version >= 7 && is_matrix(packet.samples)) {
    if (bytes.size - end - size < list_bytes) return CardSkip::kImpossible;
    packet.listed_tones = bytes.slice(end + size, list_bytes);
    return read_matrix(packet.samples, packet) ? CardSkip::kNone : CardSkip::kImpossible;
  }
  if (size > list_bytes && is_matrix(packet.samples.from(list_bytes))) {
    packet.listed_tones = packet.samples.slice(0, list_bytes);
    const bool sound = read_matrix(packet.samples.from(list_bytes), packet);
    return sound ? CardSkip::kNone : CardSkip::kImpossible;
  }
  if (version > 1) packet.tone_offset = bytes.little<int16_t>(end - 6);
  // Extra sounding streams count as streams, and only the length tells of them.
  if (packet.card == Card::kIwl5300) {
    packet.packing = Packing::kBytesAfter3Bits;
    packet.streams = size / 60 / packet.antennas;
    read_antenna_selection(bytes[end - (version > 1 ? 7 : 5)], packet);
  } else if (packet.card == Card::kQca9300) {
    packet.packing = Packing::kTenBits;
    packet.streams = size / (packet.tones * 20 / 8) / packet.antennas;
  } else if (packet.card == Card::kAx200 || packet.card == Card::kAx210) {
    packet.packing = Packing::kInt16ImaginaryFirst;
  } else {
    return CardSkip::kImpossible;
  }
  return CardSkip::kNone;
}

// The segment RxSBasic: u16 device, u64 the radio's time, from version 4 u64 the host's in ns.
// The noise floor is followed by the RSSI. Both are i8, and from version 6 floats.
CardSkip read_reception(FrameSegment segment, CardPacket& packet) {
  struct Places {
    size_t centre, primary, width, noise;
  };
  constexpr std::array<Places, 5> kByVersion{
      {{10, 10, 13, 21}, {10, 10, 13, 23}, {10, 12, 14, 27}, {18, 20, 22, 35}, {18, 22, 24, 37}}};
  const auto [version, bytes] = segment;
  if (version > 6) return CardSkip::kUnknownVersion;
  if (!version) return CardSkip::kImpossible;
  const Places at = kByVersion[std::min(version, kByVersion.size()) - 1];
  if (bytes.size < at.noise + (version < 6 ? 2 : 8)) return CardSkip::kImpossible;
  packet.centre_mhz = bytes.little<uint16_t>(at.centre);
  packet.primary_mhz = bytes.little<uint16_t>(at.primary);
  packet.channel_mhz = bytes.little<uint16_t>(at.width);
  const int floor = version < 3 ? bytes.little<int8_t>(at.noise) : 0;
  packet.rssi_dbm = static_cast<float>(floor + bytes.little<int8_t>(at.noise + 1));
  if (version == 6) {
    const auto dbm = bytes.little<float>(at.noise + 4);
    packet.rssi_dbm = std::abs(dbm) < 256 ? dbm : NAN;
  }

  packet.counter_us = bytes.little<uint64_t>(2);
  uint64_t time_ns = version >= 4 ? bytes.little<uint64_t>(10) : 0;
  if (!time_ns && packet.card >= Card::kUsrp) time_ns = packet.counter_us;  // it counts ns
  if (time_ns) packet.time_ns = static_cast<int64_t>(time_ns % (uint64_t{1} << 62));
  return CardSkip::kNone;
}

RecordExtent measure(Bytes bytes) {
  if (bytes.size < 8) return {kFrameHeader};
  const uint32_t length = bytes.little<uint32_t>(0);
  const bool sound =
      bytes.little<uint32_t>(4) == kMagic && length >= kFrameHeader && length <= kMaxFrameBytes;
  return {sound ? length + 4 : 0, sound};
}

CardSkip parse(Bytes frame, CardPacket& packet) {
  const size_t version = frame.little<uint16_t>(8);
  if (version != 1 && version != 2) return CardSkip::kUnknownVersion;
  Bytes rest = frame.from(version == 1 ? kFrameHeader : kFrameHeader + 2);
  FrameSegment reception, csi, firmware_header;
  for (size_t count = frame[10]; count > 0; --count) {
    if (rest.size < 7) return CardSkip::kImpossible;
    const size_t length = rest.little<uint32_t>(0), name_bytes = rest[4];
    if (length > rest.size - 4 || length < name_bytes + 3) return CardSkip::kImpossible;
    std::string_view name = as_text(rest.slice(5, name_bytes));
    name = name.substr(0, name.find('\0'));
    const FrameSegment segment{rest.little<uint16_t>(5 + name_bytes),
                               rest.slice(7 + name_bytes, length - name_bytes - 3)};
    if (name == "RxSBasic") reception = segment;
    if (name == "CSI") csi = segment;
    if (name == "MVMExtra") firmware_header = segment;
    rest = rest.from(4 + length);
  }
  if (!csi.version) return CardSkip::kNoCsi;
  if (const CardSkip skip = read_csi(csi, packet); skip != CardSkip::kNone) return skip;
  const CardSkip skip = read_reception(reception, packet);
  // An AX card's clock is in its firmware's header, which FeitCSI stores too, after a u16 length.
  if (firmware_header.content.size >= 94) {
    packet.counter_us = firmware_header.content.little<uint32_t>(90);
  }
  if (version == 2 && rest.size >= 4) {
    rest = rest.slice(4, std::min<size_t>(rest.little<uint32_t>(0), rest.size - 4));
  }
  read_mac_header(rest, packet);
  return skip;
}

}  // namespace

const RecordFormat kPicoScenes{"picoscenes", measure, parse};

}  // namespace csi::formats
