#include "streams/small_captures.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <functional>

#include "formats/cards/log_decoder.h"
#include "formats/decoder.h"
#include "streams/rows.h"
#include "streams/timing.h"

namespace csi::streams {
namespace {

using formats::Bytes;

constexpr size_t kHeadBytes = 64 << 10;  // by which formats/signatures.py recognises a file

template <typename T>
void append(std::string& kind, const T& value) {
  kind.append(reinterpret_cast<const char*>(&value), sizeof value);
}
template <typename T>
void append(std::string& kind, const std::optional<T>& value) {
  append(kind, value.has_value());
  if (value) append(kind, *value);
}
void append(std::string& kind, const std::string& text) { kind.append(text).push_back('\0'); }
void append(std::string& kind, const std::vector<int16_t>& values) {
  append(kind, values.size());
  for (const int16_t value : values) append(kind, value);
}

template <typename Fields>
std::string kind_of(std::string kind, const Fields& fields) {
  std::apply([&](const auto&... field) { (append(kind, field), ...); }, fields);
  return kind;
}

template <typename Counts, typename Reasons>
void note_skipped(const Counts& counts, const Reasons& reasons, SmallCapture& capture) {
  for (size_t reason = 0; reason < counts.size(); ++reason) {
    if (counts[reason]) capture.skipped.emplace_back(reasons[reason], counts[reason]);
  }
}

// Only so that a table or an array is not read to its end.
bool may_be_capture(Bytes head) {
  formats::ContainerWalker walker(false);
  walker.feed(head.slice(0, std::min<size_t>(head.size, 64)), [](const formats::Record&) {});
  return !walker.damage() || formats::recognise_log(head, false);
}

}  // namespace

SmallCapture SmallCaptureReader::read(const std::string& path) {
  // Opening a pipe must not wait for its writer.
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return {};
  struct stat status;
  const bool is_small = !fstat(file, &status) && S_ISREG(status.st_mode) &&
                        status.st_size <= off_t{kLargestSmallCapture};
  const size_t size = is_small ? status.st_size : 0, head = std::min(size, kHeadBytes);
  if (content_.size() < size) content_.resize(size);
  const auto fill = [&](size_t first, size_t stop) {
    return first == stop || ::read(file, &content_[first], stop - first) == ssize_t(stop - first);
  };
  const bool is_read = fill(0, head) && may_be_capture({content_.data(), head}) && fill(head, size);
  close(file);
  return is_read ? decode({content_.data(), size}) : SmallCapture{};
}

SmallCapture SmallCaptureReader::decode(Bytes content) {
  for (const auto format :
       {&SmallCaptureReader::decode_pcap, &SmallCaptureReader::decode_card_log}) {
    const size_t used = used_;
    if (SmallCapture capture; (this->*format)(content, capture)) return capture;
    used_ = used;
  }
  return {};
}

bool SmallCaptureReader::decode_pcap(Bytes content, SmallCapture& capture) {
  formats::ContainerWalker walker(false);
  formats::DatagramDecoder decoder(chip_);
  walker.feed(content, [&](const formats::Record& record) { decoder.add_record(record); });
  formats::DatagramBatch batch = decoder.take();
  if (walker.damage() || walker.inside_record() || !batch.decoded.empty()) return false;
  note_skipped(batch.skipped, formats::kSkipReasons, capture);
  for (auto& [key, columns] : batch.streams) {
    SmallStream stream{kind_of("pcap", key.fields()),
                       0,
                       key.width,
                       false,
                       std::move(columns.time_ns),
                       std::move(columns.rssi),
                       std::move(columns.sequence)};
    if (!add(std::move(stream), columns.samples.data(), capture)) return false;
  }
  return true;
}

bool SmallCaptureReader::decode_card_log(Bytes content, SmallCapture& capture) {
  const auto start =
      formats::recognise_log(content.slice(0, std::min(content.size, kHeadBytes)), false);
  if (!start) return false;
  formats::CardLogDecoder decoder(*start);
  decoder.feed(content);
  decoder.end();
  if (decoder.lost_bytes() || decoder.is_cut()) return false;
  const formats::CardBatch batch = decoder.take();
  note_skipped(batch.skipped, formats::kCardSkipReasons, capture);
  for (const auto& [link, connectors] : batch.links) {
    const std::string of_link = kind_of("card", link.fields());
    for (size_t connector = 0; connector < connectors.size(); ++connector) {
      const auto& [samples, time_ns, rssi, sequence] = connectors[connector];
      for (size_t spatial = 0; spatial < samples.size(); ++spatial) {
        SmallStream stream{kind_of(of_link, std::tie(connector, spatial)),
                           0,
                           link.tones,
                           false,
                           time_ns,
                           rssi,
                           sequence};
        if (!add(std::move(stream), samples[spatial].data(), capture)) return false;
      }
    }
  }
  return true;
}

bool SmallCaptureReader::add(SmallStream stream, const float* parts, SmallCapture& capture) {
  const std::vector<int64_t>& times = stream.time_ns;
  if (times.empty() ||
      std::adjacent_find(times.begin(), times.end(), std::greater_equal()) != times.end() ||
      times.front() < -kMaxTime || times.back() > kMaxTime) {
    return false;
  }
  const size_t row_parts = 2 * stream.width, count = times.size() * row_parts;
  const auto* bytes = reinterpret_cast<const uint8_t*>(parts);
  for (size_t row = 4 * row_parts, at = row; at < 4 * count; at += row) {
    if (same_samples(bytes + at - row, bytes + at, row)) return false;
  }
  if (rows_.size() < used_ / 2 + 2 * count) rows_.resize(used_ / 2 + 2 * count);
  stream.offset = used_;
  stream.is_int16 = to_int16(parts, count, &rows_[used_ / 2]);
  if (!stream.is_int16) std::memcpy(&rows_[used_ / 2], parts, 4 * count);
  used_ += count * (stream.is_int16 ? 2 : 4);
  capture.streams.push_back(std::move(stream));
  return true;
}

}  // namespace csi::streams
