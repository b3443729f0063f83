#include "formats/numbers.h"

#include "formats/scanner.h"

namespace csi::formats {
namespace {

constexpr std::complex<double> kMissing = NAN;

bool read_string(Scanner& text, float* out) {
  std::complex<double> number;
  if (!text.accept_token('"') || !text.complex(number)) return false;
  out[0] = static_cast<float>(number.real());
  out[1] = static_cast<float>(number.imag());
  return text.accept('"');
}

// Removes the first cell and its separator from `line`.
std::string_view take_cell(std::string_view& line, char separator) {
  const auto separates = [separator](char c) {
    return c == separator || (separator == ' ' && c == '\t');
  };
  size_t start = 0;
  while (separator == ' ' && start < line.size() && separates(line[start])) ++start;
  size_t end = start;
  for (bool quoted = false; end < line.size() && (quoted || !separates(line[end])); ++end) {
    quoted ^= line[end] == '"';
  }
  const std::string_view cell = line.substr(start, end - start);
  line.remove_prefix(std::min(end + 1, line.size()));
  return cell;
}

std::complex<double> read_cell(std::string_view cell, char decimal_mark) {
  Scanner text(cell, decimal_mark);
  const bool quoted = text.accept_token('"');
  text.skip_space();
  std::complex<double> number;
  if (!text.complex(number) || (quoted && !text.accept_token('"'))) return kMissing;
  text.skip_space();
  return text.left() ? kMissing : number;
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

void parse_cells(std::string_view line, char separator, char decimal_mark, size_t width,
                 std::complex<double>* out) {
  bool fits = true;
  for (size_t column = 0; column < width; ++column) {
    fits &= !line.empty();
    const std::string_view cell = take_cell(line, separator);
    fits &= separator != ' ' || cell != "\n";
    out[column] = read_cell(cell, decimal_mark);
  }
  const char blanks[] = {separator, ' ', '\t', '\n', '"', 0};
  if (!fits || line.find_first_not_of(blanks) != line.npos) std::fill_n(out, width, kMissing);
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
