#include "formats/esp32_rows.h"

#include <charconv>
#include <tuple>
#include <utility>

#include "formats/numbers.h"

namespace csi::formats {
namespace {

constexpr std::string_view kMark = "CSI_DATA";
constexpr int64_t kSecondUs = 1'000'000, kLongestBootUs = 60 * kSecondUs;

bool whole_number(std::string_view cell, int64_t& number) {
  const char* end = cell.data() + cell.size();
  const auto result = std::from_chars(cell.data(), end, number);
  return result.ec == std::errc() && result.ptr == end;
}

auto fields(const Esp32Rows::Columns& c) {
  return std::tie(c.separator, c.data, c.rssi, c.time, c.describing, c.noted);
}

}  // namespace

int row_traits(const std::vector<int16_t>& values) {
  int16_t least = 0, most = 0;
  for (const int16_t value : values) least = std::min(least, value), most = std::max(most, value);
  int traits = (least < 0) * kNegative | (least < -3 || most > 3) * kPastRadians |
               (most > 181) * kPastAmplitudes;
  const size_t pairs = values.size() / 2;
  if (pairs < 8) return traits;
  const auto empty = [&](size_t pair) { return !values[2 * pair] && !values[2 * pair + 1]; };
  if (empty(4) && empty(5)) traits |= kEmptyEdge;
  if (empty(pairs / 2 - 3) && empty(pairs / 2 - 2)) traits |= kEmptyOffCentre;
  // As 8-bit pairs, the same 106 bytes are tones -26 to 26, with nothing at DC.
  if (pairs == 53 && (!empty(26) || empty(52))) {
    int high_bytes = 0;
    for (size_t pair = 0; pair < 52; ++pair) high_bytes |= values[2 * pair + 1];
    if (!(high_bytes & ~15)) traits |= kTwelveBitWords;
  }
  return traits;
}

void Esp32Rows::feed(std::string_view text, const std::function<void(std::string_view)>& other) {
  while (!text.empty()) {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(line.size());
    const auto kind = !kinds_.empty() && parse_plain(line) ? kinds_.find(kind_) : kinds_.end();
    if (kind == kinds_.end()) {
      other(line);
    } else {
      add(kind->second, values_, rssi_, columns_.time < 0 ? std::nullopt : std::optional(time_us_),
          note_);
    }
  }
}

void Esp32Rows::add(size_t stream, const std::vector<int16_t>& values, float rssi,
                    std::optional<int64_t> time_us, std::optional<std::string_view> note) {
  Stream& rows = streams_[stream];
  const size_t pairs = values.size() / 2;
  float* out = rows.samples.extend(2 * pairs);
  for (size_t i = 0; i < pairs; ++i) {
    out[2 * i] = values[2 * i + 1];
    out[2 * i + 1] = values[2 * i];
  }
  rows.rssi.push_back(rssi);
  if (note) (rows.notes += *note) += '\n';
  if (time_us) rows.time_us.push_back(running_time(*time_us));
}

void Esp32Rows::learn(std::string_view line, size_t stream, const Columns& columns) {
  const int last = *std::max_element(columns.describing.begin(), columns.describing.end());
  if (columns.rssi < 0 || std::max({last, columns.rssi, columns.time}) >= columns.data) return;
  if (fields(columns) != fields(columns_)) forget();
  columns_ = columns;
  if (parse_plain(line)) kinds_[kind_] = stream;
}

std::map<size_t, Esp32Rows::Stream> Esp32Rows::take() {
  forget();
  return std::exchange(streams_, {});
}

// Plain is as the firmware prints it: the mark, the cells, a list, and at most numbers after it.
bool Esp32Rows::parse_plain(std::string_view line) {
  const size_t open = line.find('['), close = line.find(']');
  if (close == line.npos || close < open ||
      line.find_first_not_of("0123456789.,;|\"\t \n", close + 1) != line.npos) {
    return false;
  }
  cells_.clear();
  for (size_t start = 0, at = 0; at < open; ++at) {
    if (line[at] != columns_.separator) continue;
    cells_.emplace_back(line.data() + start, at - start);
    start = at + 1;
  }
  if (cells_.size() != size_t(columns_.data) || cells_[0] != kMark) return false;
  if (!whole_number(cells_[columns_.rssi], rssi_) || rssi_ <= -256 || rssi_ >= 256) return false;
  if (columns_.time >= 0 && !whole_number(cells_[columns_.time], time_us_)) return false;
  if (!parse_integers(line.substr(open + 1, close - open - 1), values_)) return false;
  note_.reset();
  if (columns_.noted >= 0) {
    // The list's own cell ends at the first separator after it.
    for (size_t start = close, at = close; at <= line.size(); ++at) {
      if (at < line.size() && line[at] != columns_.separator && line[at] != '\n') continue;
      cells_.emplace_back(line.data() + start, at - start);
      start = at + 1;
    }
    if (size_t(columns_.noted) >= cells_.size()) return false;
    note_ = cells_[columns_.noted];
    if (note_->find('"') != note_->npos) return false;
  }
  kind_ = std::to_string(values_.size() << 8 | row_traits(values_));
  for (const int column : columns_.describing) {
    if (column >= 0) (kind_ += columns_.separator) += cells_[column];
  }
  return true;
}

// A board that reboots does so after its last row, so its new uptime is counted from there.
//
// The serial line has no checksum, so any one time may be damaged. Such a time is passed on, for
// the streams' clock to drop, but it must not move the later ones.
int64_t Esp32Rows::running_time(int64_t printed_us) {
  const auto counter = static_cast<uint32_t>(printed_us);  // some firmware prints it signed
  const auto step_from = [counter](Boot boot) {
    return boot.clock.unwrapped_us(counter) - boot.uptime_us;
  };
  // The last row was damaged if this one follows better on the row before it.
  const bool was_damaged = confirmed_ && step_from(*confirmed_) >= 0 &&
                           step_from(*confirmed_) < std::abs(step_from(*last_));
  if (!was_damaged) confirmed_ = last_;

  Boot next = confirmed_.value_or(Boot{});
  if (step_from(next) < -kSecondUs && counter < kLongestBootUs) {
    next = {{}, (next.start_us + next.uptime_us) % WrappingClock::kMostUs, 0, next.number + 1};
  }
  next.uptime_us = next.clock.unwrapped_us(counter);
  last_ = next;
  return next.start_us + next.uptime_us;
}

}  // namespace csi::formats
