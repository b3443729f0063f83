// A seeded mutation fuzzer for the parsers of csrc/formats. Build it with sanitizers.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <vector>

#include "formats/cards/log_decoder.h"
#include "formats/decoder.h"
#include "formats/esp32_rows.h"
#include "formats/numbers.h"
#include "formats/table.h"
#include "fuzzing.h"

namespace csi::formats {
namespace {

using namespace fuzzing;

Input frame(uint16_t link_type) {
  const Input data = payload();
  const Input udp = number(0x157c157c, 4, true) + number(8 + data.size(), 2, true) + "cs" + data;
  const bool v6 = below(4) == 0;
  const Input ip = v6 ? number(0x6000000000001101, 8, true) + noise(32) + udp
                      : number(0x45, 8) + number(0x1101, 4) + noise(8) + udp;
  const Input type = number(v6 ? 0x86dd : 0x0800, 2, true);
  const Input tagged = below(4) ? type : number(0x81000005, 4, true) + type;
  if (link_type == 1) return noise(12) + tagged + ip;
  if (link_type == 113) return noise(14) + tagged + ip;
  if (link_type == 276) return type + noise(18) + ip;
  return link_type == 0 ? noise(4) + ip : ip;
}

uint16_t link_type() { return one_of<uint16_t>({0, 1, 1, 101, 113, 276}); }

// Containers get short frames too, so that most mutations land on their own fields.
Input any_frame(uint16_t link) { return below(4) ? noise(1 + below(24)) : frame(link); }

Input pcap() {
  const bool big = below(2);
  const uint16_t link = link_type();
  const auto magic = one_of<uint32_t>({0xa1b2c3d4, 0xa1b23c4d, 0xa1b2cd34});
  Input bytes = number(magic, 4, big) + number(2, 2, big) + noise(14) + number(link, 4, big);
  for (size_t records = below(5); records > 0; --records) {
    const Input data = any_frame(link);
    bytes += noise(8) + number(data.size(), 4, big) + noise(magic == 0xa1b2cd34 ? 12 : 4) + data;
  }
  return below(8) ? bytes : bytes + pcap();
}

Input pcapng() {
  const bool big = below(2);
  const uint16_t link = link_type();
  const auto word = [big](uint64_t value, size_t size = 4) { return number(value, size, big); };
  const auto block = [&](uint32_t type, Input body) {
    body.resize((body.size() + 3) / 4 * 4);
    return word(type) + word(body.size() + 12) + body + word(body.size() + 12);
  };
  const Input resolution = word(9, 2) + word(1, 2) + number(below(2) ? 9 : below(256), 4);
  const Input offset = word(14, 2) + word(8, 2) + (below(2) ? word(5, 8) : noise(8));
  Input bytes = block(0x0a0d0d0a, word(0x1a2b3c4d) + noise(12)) +
                block(1, word(link, 2) + noise(6) + resolution + offset);
  for (size_t records = below(5); records > 0; --records) {
    const Input data = any_frame(link);
    const Input body =
        word(0) + word(below(1 << 30)) + noise(4) + word(data.size()) + noise(4) + data;
    bytes += block(one_of<uint32_t>({6, 6, 6, 2, 3, 1, 5}), below(16) ? body : noise(below(24)));
  }
  return below(8) ? bytes : bytes + pcapng();
}

// The logs of Wi-Fi cards: a few records of one format, with noise for samples.
Input intel_record() {
  const size_t antennas = 1 + below(3), streams = 1 + below(2),
               length = 60 * antennas * streams + 12;
  if (!below(5)) return number(11, 2, true) + "\xc1" + noise(10);
  return number(21 + length, 2, true) + "\xbb" + noise(8) + number(antennas | streams << 8, 2) +
         noise(6) + number(length, 2) + noise(2 + length);
}

template <bool kBig>
Input atheros_record() {
  const size_t tones = one_of({56, 114}), antennas = below(3), length = antennas * tones * 20 / 8;
  const size_t frame_bytes = below(30);
  return number(25 + length + frame_bytes, 2, kBig) + noise(8) + number(length, 2, kBig) +
         number(2437, 2, kBig) + noise(4) + number(tones | antennas << 8 | 1 << 16, 3) + noise(4) +
         number(frame_bytes, 2, kBig) + noise(length + frame_bytes);
}

Input feitcsi_record() {
  const size_t tones = one_of({52, 52, 56, 498}), antennas = 1 + below(2);
  return number(4 * tones * antennas, 4) + noise(42) + number(antennas | 1 << 8, 6) +
         number(tones, 4) + noise(216) + noise(4 * tones * antennas);
}

Input picoscenes_record() {
  const auto sized = [](const Input& rest) { return number(rest.size(), 4) + rest; };
  const auto segment = [&](const Input& name, size_t version, const Input& content) {
    return sized(number(name.size(), 1) + name + number(version, 2) + content);
  };
  const size_t version = 1 + below(7), device = one_of({0x5300, 0x9300, 0x2000, 0x1234});
  const size_t tones = device == 0x5300 ? 30 : 2, antennas = 1 + below(4);
  const Input listed = noise(4);
  const Input matrix = "BBv1\3" + number(2, 4) + number(1, 4) + number(antennas, 4) +
                       one_of({"CD@C", "CF R"}) + Input(32 * antennas, 1);
  const Input of_a_radio = version < 7 ? sized(listed + matrix) : sized(matrix) + listed + noise(2);
  const size_t length =
      device == 0x5300 ? 60 * antennas + 12 : antennas * (device == 0x9300 ? 5 : 8);
  const Input csi = number(device, 2) +
                    noise(version >= 5   ? 33
                          : version == 4 ? 24
                                         : 23) +
                    number(tones | 1 << 16 | antennas << 24, 5) +
                    noise(version == 1   ? 1
                          : version == 2 ? 3
                                         : 5) +
                    (device == 0x1234 ? of_a_radio : sized(noise(length)));
  const Input head = version < 4 ? number(0x030001, 3) : number(0x01030002, 5);
  return sized(number(0x20150315, 4) + head + segment("CSI", version, csi) +
               segment("RxSBasic", version - (version > 6), noise(20 + below(40))) +
               segment("MVMExtra", 1, noise(one_of({0, 93, 94}))) + sized(noise(below(30))));
}

Input card_log() {
  const auto record = one_of({intel_record, atheros_record<true>, atheros_record<false>,
                              feitcsi_record, picoscenes_record, picoscenes_record});
  return below(2) ? record() : record() + record() + record();
}

Input numbers(const char* before, const char* between, const char* after) {
  Input text = before;
  for (size_t count = 1 + below(5); count > 0; --count) {
    text += one_of({"0", "-12", "32767", "7", "(1-2j)", "5j", "1.5e-3", "2 + 3i", "1e9999",
                    "99999999999999999999.99999999999999999999"});
    text += count > 1 ? between : after;
  }
  return text;
}

// Checks that every packet is either kept whole or counted. Returns how many were kept.
size_t audit(DatagramBatch batch, size_t offered) {
  size_t kept = 0;
  for (auto& [key, columns] : batch.streams) {
    const size_t packets = columns.time_ns.size(), values = columns.samples.size();
    require(values == packets * key.width * 2, "one row a packet");
    require(columns.rssi.empty() || columns.rssi.size() == packets, "one RSSI a packet");
    float* samples = columns.samples.release();
    require(std::isfinite(std::accumulate(samples, samples + values, 0.0)), "finite samples");
    std::free(samples);
    kept += packets;
  }
  const auto skipped = std::accumulate(batch.skipped.begin(), batch.skipped.end(), uint64_t{0});
  require(kept + skipped == offered, "every packet is accounted for");
  return kept;
}

bool try_payload(Input input) {
  DatagramDecoder decoder(below(2) ? std::nullopt : std::optional(static_cast<Chip>(below(5))));
  decoder.add_payload(Exact(input).bytes(), 0, "");
  return audit(decoder.take(), 1);
}

bool try_frame(Input input, uint16_t link) {
  DatagramDecoder decoder(std::nullopt);
  decoder.add_record({Exact(input).bytes(), below(8) ? link : link_type(), 0});
  return audit(decoder.take(), 1);
}

bool try_container(Input input) {
  const bool resumes = below(4);
  ContainerWalker whole(resumes), chunked(resumes);
  DatagramDecoder decoder(std::nullopt);
  std::vector<std::pair<size_t, std::optional<int64_t>>> expected, found;
  whole.feed(Exact(input).bytes(), [&](const Record& record) {
    expected.emplace_back(record.frame.size, record.time_ns);
    require(record.time_ns.value_or(0) >= 0, "times do not overflow");
    decoder.add_record(record);
  });
  for (size_t at = 0, size; at < input.size(); at += size) {
    size = 1 + below(below(2) ? 16 : input.size());
    chunked.feed(
        Exact(std::string_view(input).substr(at, size)).bytes(),
        [&](const Record& record) { found.emplace_back(record.frame.size, record.time_ns); });
  }
  const bool walks_on = resumes && whole.damage_offset() > 0;  // else there was no header
  require(found == expected && chunked.offset() == whole.offset() &&
              chunked.damage() == whole.damage() &&
              (!walks_on || chunked.lost_bytes() == whole.lost_bytes()),
          "chunking changes nothing");
  require(whole.damage() || whole.inside_record() || whole.offset() == input.size(),
          "no byte is lost");
  return audit(decoder.take(), expected.size());
}

std::vector<int64_t> card_times(CardBatch batch) {
  std::vector<int64_t> times;
  for (auto& [link, antennas] : batch.links) {
    for (auto& antenna : antennas) {
      times.insert(times.end(), antenna.time_ns.begin(), antenna.time_ns.end());
      for (auto& stream : antenna.samples) {
        const size_t values = stream.size();
        require(values == 2 * link.tones * antenna.time_ns.size(), "one row a packet");
        float* samples = stream.release();
        require(std::isfinite(std::accumulate(samples, samples + values, 0.0)), "finite samples");
        std::free(samples);
      }
    }
  }
  return times;
}

bool try_card_log(Input input) {
  const auto start = recognise_log(Exact(input).bytes(), true);
  if (!start) return false;
  // The decoder's own buffer has room to spare, which would hide a read past a record.
  if (const size_t size = start->format->measure(Exact(input).bytes()).size;
      size && size <= input.size()) {
    const Exact record(std::string_view(input).substr(0, size));
    CardPacket packet{};
    if (start->format->parse(record.bytes(), packet) == CardSkip::kNone && is_complete(packet) &&
        is_finite(packet)) {
      const Exact samples(
          {reinterpret_cast<const char*>(packet.samples.data), packet.samples.size});
      packet.samples = samples.bytes();
      std::vector<float> row(2 * kept_tones(packet));
      unpack(packet, packet.antennas - 1, packet.streams - 1, row.data());
    }
  }
  CardLogDecoder whole(*start), chunked(*start);
  whole.feed(Exact(input).bytes());
  for (size_t at = 0, size; at < input.size(); at += size) {
    size = 1 + below(below(2) ? 64 : input.size());
    chunked.feed(Exact(std::string_view(input).substr(at, size)).bytes());
  }
  whole.end();
  chunked.end();
  const auto times = card_times(whole.take());
  require(times == card_times(chunked.take()) && whole.lost_bytes() == chunked.lost_bytes(),
          "chunking changes nothing");
  require(whole.is_cut() || whole.offset() == input.size(), "no byte is lost");
  return !times.empty();
}

bool try_integers(Input input) {
  std::vector<int16_t> values;
  return parse_integers(Exact(input).text(), values);
}

bool try_esp32(Input sound, Input input) {
  Esp32Rows rows;
  rows.learn(Exact(sound).text(), 0, {',', 5, 2, 3, {1, 4, -1, -1, -1}, int(sound.size() % 9) - 1});
  size_t lines = std::count(input.begin(), input.end(), '\n');
  lines += !input.empty() && input.back() != '\n';
  rows.feed(Exact(input).text(), [&](std::string_view) { --lines; });
  auto streams = rows.take();
  require(streams[0].rssi.size() == lines, "every line is kept or handed over");
  return lines;
}

bool try_table(Input input) {
  const Exact exact(input);
  const char separator = one_of({',', ',', ';', ' '});
  for (CellReader cells(exact.text(), separator); cells.start_row();) {
    const std::string_view cell = cells.take();
    require(unquoted(cell).size() <= cell.size() && cell_kind(cell), "a cell has a kind");
  }
  std::string uses(1 + below(5), kSample);
  uses[below(uses.size())] = one_of<char>({kSample, kSample | kNumber, kText, kList, 0});
  const bool is_complex = below(2);
  const TableShape shape{separator, one_of({'.', ','}), uses, below(uses.size() + 1), is_complex};
  const TableColumns table = parse_table(exact.text(), shape, below(2));
  const size_t sampled =
      std::count_if(uses.begin(), uses.end(), [](char c) { return c & kSample; });
  require(table.samples.size() == table.rows * sampled * (1 + is_complex), "a full table");
  for (const auto& list : table.lists) {
    const size_t total = std::accumulate(list.lengths.begin(), list.lengths.end(), size_t{0});
    require(list.values.size() == total * (1 + is_complex), "the lengths add up");
  }
  require(table.unread <= input.size(), "stays inside the text");
  return table.rows;
}

bool try_complex_rows(Input input) {
  const auto table = parse_complex_rows(Exact(input).text());
  if (!table) return false;
  require(table->values.size() == 2 * table->rows * table->columns, "a full table");
  require(table->length <= input.size(), "stays inside the text");
  return true;
}

}  // namespace
}  // namespace csi::formats

int main(int count, char** arguments) {
  using namespace csi::formats;
  const size_t inputs = start(count, arguments);
  fuzz("payload", inputs, [] { return try_payload(mutated(payload())); });
  fuzz("frame", inputs, [] {
    const uint16_t link = link_type();
    return try_frame(mutated(frame(link)), link);
  });
  fuzz("pcap", inputs, [] { return try_container(mutated(pcap())); });
  fuzz("pcapng", inputs, [] { return try_container(mutated(pcapng())); });
  fuzz("card logs", inputs, [] { return try_card_log(mutated(card_log())); });
  fuzz("integers", inputs,
       [] { return try_integers(mutated(numbers(" ", one_of({",", " "}), ""))); });
  fuzz("ESP32 rows", inputs, [] {
    const std::string row = "CSI_DATA,mac,-61,4294967000,6,\"[1,-20,127,0,-128,1000]\"\n";
    return try_esp32(row, mutated(row + row));
  });
  fuzz("table", inputs, [] {
    const char* opening = one_of({"", "", "[", "\"[", "a,\""});
    return try_table(mutated(numbers(opening, one_of({",", " "}), one_of({"\n", "]\"\n", "]\n"}))));
  });
  fuzz("complex rows", inputs, [] {
    return try_complex_rows(mutated(numbers("[[\"", one_of({"\", \"", "\"], [\""}), "\"]]")));
  });
}
