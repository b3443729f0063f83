#include "formats/numbers.h"

#include "formats/scanner.h"

namespace csi::formats {
namespace {

bool read_string(Scanner& text, float* out) {
  std::complex<double> number;
  if (!text.accept_token('"') || !text.complex(number)) return false;
  out[0] = static_cast<float>(number.real());
  out[1] = static_cast<float>(number.imag());
  return text.accept('"');
}

}  // namespace

bool parse_integers(std::string_view list, std::vector<int16_t>& values) {
  values.resize(list.size() / 2 + 1);
  int16_t* out = values.data();
  Scanner text(list);
  text.skip_space();
  while (text.left()) {
    int value;
    if (!text.integer(5, value) || value < INT16_MIN || value > INT16_MAX) return false;
    *out++ = static_cast<int16_t>(value);
    const bool comma = text.accept(',');
    if (!text.skip_space() && !comma && text.left()) return false;
  }
  values.resize(out - values.data());
  return true;
}

std::optional<ComplexRows> parse_complex_rows(std::string_view json) {
  Scanner text(json);
  ComplexRows table;
  if (!text.accept('[')) return std::nullopt;
  do {
    if (!text.accept_token('[')) return std::nullopt;
    size_t columns = 0;
    do {
      if (!read_string(text, table.values.extend(2))) return std::nullopt;
      ++columns;
    } while (text.accept_token(','));
    if (!text.accept(']') || (table.rows++ && columns != table.columns)) return std::nullopt;
    table.columns = columns;
  } while (text.accept_token(','));
  if (!text.accept(']')) return std::nullopt;
  table.length = json.size() - text.left();
  return table;
}

}  // namespace csi::formats
