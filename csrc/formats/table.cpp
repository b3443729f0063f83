#include "formats/table.h"

#include <algorithm>
#include <cmath>
#include <complex>

#include "formats/scanner.h"

namespace csi::formats {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr size_t kShortestBareList = 8;  // without brackets

std::string_view trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\n");
  if (first == kNowhere) return {};
  return text.substr(first, text.find_last_not_of(" \t\n") + 1 - first);
}

bool spells(std::string_view cell, std::string_view word) {
  return std::equal(cell.begin(), cell.end(), word.begin(), word.end(),
                    [](char a, char b) { return (a | 0x20) == b; });
}

bool read_cell(std::string_view cell, char decimal_mark, std::complex<double>& number) {
  Scanner text(cell, decimal_mark);
  // A real number in brackets is a spreadsheet's negative one, which is left to be refused.
  if (text.complex(number) && !text.left() && cell.back() != ',' &&
      (cell.back() != ')' || cell.find_first_of("ij") != kNowhere)) {
    return true;
  }
  const bool negative = !cell.empty() && cell[0] == '-';
  cell.remove_prefix(negative);
  const bool infinite = spells(cell, "inf") || spells(cell, "infinity");
  number = infinite ? (negative ? -INFINITY : INFINITY) : NAN;
  return infinite || spells(cell, "nan");
}

bool is_between_numbers(char c) {
  return c == ',' || c == ' ' || c == '[' || c == ']' || c == '(' || c == ')' || c == ';' ||
         c == '\n' || c == '\t';
}

// As Python, NumPy, MATLAB and firmware print them: [1, -2], [1. +2.j 3.-4.j], [[1,2],[3,4]], 1 -2.
// Appends to `out`, and returns how many values there were: 0 unless the list is whole.
size_t read_list(std::string_view cell, bool is_complex, std::vector<float>& out,
                 bool& met_complex) {
  Scanner text(cell);
  size_t count = 0;
  int64_t depth = 0;
  bool after_real = false;
  while (text.left()) {
    const char next = cell[cell.size() - text.left()];
    if (is_between_numbers(next)) {
      text.accept(next);
      depth += (next == '[') - (next == ']');
      after_real &= next == ' ';
      continue;
    }
    double number;
    if (!text.real(number)) return 0;
    const bool imaginary = text.accept('j') || text.accept('i');
    met_complex |= imaginary && !is_complex;
    if (!(imaginary && after_real && (next == '+' || next == '-'))) {
      ++count;
      out.push_back(imaginary ? 0.f : static_cast<float>(number));
      if (is_complex) out.push_back(0.f);
    }
    if (imaginary) out.back() = static_cast<float>(number);
    after_real = !imaginary;
    // Two numbers with nothing between them are a date, or have lost a separator.
    if (text.left() && cell[cell.size() - text.left()] == '.') return 0;
  }
  return depth == 0 ? count : 0;
}

class RowParser {
 public:
  RowParser(std::string_view text, const TableShape& shape, TableColumns& table)
      : cells(text, shape.separator), shape_(shape), table_(table) {
    const auto count = [&](ColumnUse use) {
      return std::count_if(shape.uses.begin(), shape.uses.end(), [use](char c) { return c & use; });
    };
    table.lists.resize(count(kList));
    row_.resize(count(kSample) * (1 + shape.is_complex));
  }

  // Reads one row into the table, to be kept or dropped.
  void read() {
    filled_ = values_ = 0;
    fits_ = true;
    float* sample = row_.data();
    auto list = table_.lists.begin();
    for (size_t column = 0; column < shape_.uses.size(); ++column) {
      if (cells.row_ended() && column < shape_.fewest_cells) {
        fits_ = false;
        return;
      }
      const char use = shape_.uses[column];
      if (use & (kSample | kNumber)) {
        const std::complex<double> number = take_number(use & kSample);
        if (use & kNumber) table_.numbers.push_back(number.real());
        if (!(use & kSample)) continue;
        *sample++ = static_cast<float>(number.real());
        if (shape_.is_complex) *sample++ = static_cast<float>(number.imag());
        continue;
      }
      const std::string_view cell = take();
      if (use & kText) table_.texts.push_back(cell);
      if (use & kList) {
        const size_t length = read_list(cell, shape_.is_complex, list->values, table_.met_complex);
        list++->lengths.push_back(length);
        values_ += length || cell.find('[') != kNowhere;
        fits_ &= length > 0;
      }
    }
    while (!cells.row_ended()) fits_ &= take().empty();
    fits_ &= !cells.quote_is_open();
  }

  bool is_sound() const { return fits_ && values_; }

  void keep() {
    table_.samples.insert(table_.samples.end(), row_.begin(), row_.end());
    ++table_.rows;
    numbers_ = table_.numbers.size();
    texts_ = table_.texts.size();
    list_sizes_.clear();
    for (const auto& list : table_.lists) list_sizes_.push_back(list.values.size());
  }

  void drop(bool counted) {
    if (counted && (filled_ || values_)) ++(values_ ? table_.damaged : table_.wordy);
    table_.numbers.resize(numbers_);
    table_.texts.resize(texts_);
    list_sizes_.resize(table_.lists.size());
    for (size_t at = 0; at < table_.lists.size(); ++at) {
      table_.lists[at].values.resize(list_sizes_[at]);
      table_.lists[at].lengths.resize(table_.rows);
    }
  }

  CellReader cells;

 private:
  std::string_view take() {
    const std::string_view cell = cells.row_ended() ? std::string_view() : cells.take();
    filled_ += !cell.empty();
    return cell;
  }

  std::complex<double> take_number(bool is_sample) {
    if (double real; !cells.row_ended() && cells.take_number(shape_.decimal_mark, real)) {
      ++(is_sample ? values_ : filled_);
      return real;
    }
    std::complex<double> number;
    const std::string_view cell = take();
    const bool is_value = read_cell(cell, shape_.decimal_mark, number) && is_sample;
    values_ += is_value;
    table_.met_complex |= is_value && !shape_.is_complex && std::isfinite(number.real()) &&
                          cell.find_first_of("ij") != kNowhere;
    return number;
  }

  const TableShape& shape_;
  TableColumns& table_;
  std::vector<float> row_;
  size_t filled_ = 0, values_ = 0;
  bool fits_ = true;
  size_t numbers_ = 0, texts_ = 0;  // the table's sizes before this row
  std::vector<size_t> list_sizes_;
};

}  // namespace

bool CellReader::start_row() {
  while (!row_ended_) take();
  quote_is_open_ = false;
  row_ended_ = rest_.empty();
  return !row_ended_;
}

size_t CellReader::skip_blanks(size_t at) const {
  while (at < rest_.size() && (rest_[at] == ' ' || (rest_[at] == '\t' && separator_ != '\t'))) ++at;
  return at;
}

// A row that was torn inside its quotes meets an opening quote next, which no separator follows.
size_t CellReader::closing_quote(size_t at) const {
  const size_t opening = at;
  while ((at = rest_.find('"', at + 1)) != kNowhere && rest_.substr(at + 1, 1) == "\"") ++at;
  if (at == kNowhere) return at;
  const size_t next = separator_ == ' ' ? at + 1 : skip_blanks(at + 1);
  const bool ends_cell = next == rest_.size() || rest_[next] == '\n' || separates(rest_[next]);
  return ends_cell || rest_.substr(opening, at - opening).find('\n') == kNowhere ? at : kNowhere;
}

void CellReader::end_cell(size_t at) {
  if (separator_ == ' ') at = skip_blanks(at);
  row_ended_ = at == rest_.size() || rest_[at] == '\n';
  rest_.remove_prefix(at + (at < rest_.size() && (row_ended_ || separator_ != ' ')));
}

std::string_view CellReader::take() {
  const size_t start = skip_blanks(0);
  size_t at = start, closing = kNowhere;
  if (rest_.substr(at, 1) == "\"") {
    closing = closing_quote(at);
    quote_is_open_ |= closing == kNowhere;
    at = closing == kNowhere ? std::min(rest_.find('\n'), rest_.size()) : closing + 1;
  }
  for (int64_t depth = 0; at < rest_.size() && rest_[at] != '\n'; ++at) {
    if (!depth && separates(rest_[at])) break;
    if (rest_[at] == ']' && depth) --depth;
    // Within a word, as in a terminal's colour code, a bracket opens no list.
    if (rest_[at] == '[') depth += at == start || is_between_numbers(rest_[at - 1]);
  }
  std::string_view cell = trimmed(rest_.substr(start, at - start));
  if (closing != kNowhere && cell.size() == closing + 1 - start) {
    cell = trimmed(cell.substr(1, cell.size() - 2));
  }
  end_cell(at);
  return cell;
}

bool CellReader::take_number(char decimal_mark, double& number) {
  const size_t start = skip_blanks(0);
  Scanner text(rest_.substr(start), decimal_mark == separator_ ? '.' : decimal_mark);
  if (!text.real(number)) return false;
  const size_t end = rest_.size() - text.left();
  if (text.left() && rest_[end] != '\n' && !separates(rest_[end])) return false;
  end_cell(end);
  return true;
}

char cell_kind(std::string_view cell) {
  if (cell.empty()) return ' ';
  if (std::complex<double> number; read_cell(cell, ',', number)) return 'n';
  std::vector<float> values;
  bool met_complex = false;
  const size_t length = read_list(cell, true, values, met_complex);
  if (length >= (cell[0] == '[' ? 2 : kShortestBareList)) return 'l';
  return cell.find_first_not_of("0123456789.,' ", cell[0] == '-') == kNowhere &&
                 cell.find_first_of("0123456789") != kNowhere
             ? 'g'
             : 't';
}

std::string unquoted(std::string_view cell) {
  std::string text;
  for (size_t at = 0; at < cell.size(); at += 1 + (cell.substr(at, 2) == "\"\"")) text += cell[at];
  return text;
}

TableColumns parse_table(std::string_view text, const TableShape& shape, bool is_last) {
  TableColumns table;
  RowParser parser(text, shape, table);
  for (size_t left = text.size(); parser.cells.start_row(); left = parser.cells.left()) {
    parser.read();
    const bool may_close = !is_last && parser.cells.quote_is_open() &&
                           text.find('"', text.size() - parser.cells.left()) == kNowhere;
    if (parser.is_sound()) {
      parser.keep();
      continue;
    }
    parser.drop(!may_close);
    if (may_close) {
      table.unread = left;
      break;
    }
  }
  return table;
}

}  // namespace csi::formats
