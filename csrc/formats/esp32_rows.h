// Collects the rows of an ESP32 log into streams.
//
// Python knows the many forms that a row can take. It reads the first row of each kind, and this
// class repeats its verdict for all later rows that are written the same way.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/growing_floats.h"
#include "formats/wrapping_clock.h"

namespace csi::formats {

// What a row's values show of how they are encoded and ordered, which its cells leave open.
enum RowTrait {
  kNegative = 1,
  kPastRadians = 2,      // a value beyond +-3
  kPastAmplitudes = 4,   // a value above 181, the largest magnitude of two int8
  kTwelveBitWords = 8,   // 106 bytes, of which every second holds only four bits
  kEmptyEdge = 16,       // the fifth and sixth pair are zero
  kEmptyOffCentre = 32,  // so are the second and third pair before the middle
};
int row_traits(const std::vector<int16_t>& values);

class Esp32Rows {
 public:
  // Places among a row's cells; -1 where it has no such cell.
  struct Columns {
    char separator;
    int data, rssi, time;
    std::array<int, 5> describing;  // rows that agree in these, length and traits are of one kind
    int noted;                      // a cell whose text is kept, which may follow the list
  };
  struct Stream {
    GrowingFloats samples;  // (rows, subcarriers, real and imaginary)
    std::vector<int64_t> time_us;
    std::vector<float> rssi;
    std::string notes;  // a line for each row
  };

  // Adds the lines of `text` that are of a learnt kind, and hands the others over in their turn.
  void feed(std::string_view text, const std::function<void(std::string_view)>& other);
  // `values` are pairs, the imaginary part first. The time is as the 32-bit clock printed it.
  void add(size_t stream, const std::vector<int16_t>& values, float rssi,
           std::optional<int64_t> time_us, std::optional<std::string_view> note);
  // From now on, rows like `line` join `stream`. Does nothing for a row that is not plain.
  void learn(std::string_view line, size_t stream, const Columns& columns);
  void forget() { kinds_.clear(); }
  // Also forgets, so that the streams can be numbered anew.
  std::map<size_t, Stream> take();
  size_t reboots() const { return confirmed_ ? confirmed_->number : 0; }

 private:
  bool parse_plain(std::string_view line);
  int64_t running_time(int64_t printed_us);

  Columns columns_{};
  std::unordered_map<std::string, size_t> kinds_;
  std::map<size_t, Stream> streams_;

  struct Boot {
    WrappingClock clock;
    int64_t start_us = 0, uptime_us = 0;
    size_t number = 0;
  };
  // As of the last row, and of the last row that a later one has borne out.
  std::optional<Boot> last_, confirmed_;

  // Of the row that `parse_plain` read last.
  std::vector<std::string_view> cells_;
  std::vector<int16_t> values_;
  std::string kind_;
  std::optional<std::string_view> note_;
  int64_t rssi_ = 0, time_us_ = 0;
};

}  // namespace csi::formats
