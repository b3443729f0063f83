// Rows and cells of delimited text, for manifests and for tables of packets alike.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace csi::formats {

// Walks over the cells of a text whose lines end in '\n'. A space as separator is any run of
// blanks. Quotes and square brackets keep a cell together; only well-closed quotes do so across
// lines.
class CellReader {
 public:
  CellReader(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  size_t left() const { return rest_.size(); }
  bool row_ended() const { return row_ended_; }
  bool quote_is_open() const { return quote_is_open_; }  // in the current row

  // False at the end of the text.
  bool start_row();
  // Without the blanks and quotes around it. Quotes inside it are still doubled.
  std::string_view take();
  // Takes the next cell only if it is a plain real number.
  bool take_number(char decimal_mark, double& number);

 private:
  bool separates(char c) const { return c == separator_ || (separator_ == ' ' && c == '\t'); }
  size_t skip_blanks(size_t at) const;
  size_t closing_quote(size_t at) const;
  void end_cell(size_t at);

  std::string_view rest_;
  char separator_;
  bool row_ended_ = true, quote_is_open_ = false;
};

// ' ' empty, 'n' number, 'g' digits in groups (1,234.5), 'l' list of numbers, 't' other text.
char cell_kind(std::string_view cell);

std::string unquoted(std::string_view cell);

// What to keep of a column. A sample may be a number too.
enum ColumnUse : uint8_t { kSample = 1, kNumber = 2, kText = 4, kList = 8 };

struct TableShape {
  char separator, decimal_mark;
  std::string_view uses;  // a ColumnUse for each column; any further cells must be empty
  size_t fewest_cells;
  bool is_complex;  // samples and lists then have two floats a value
};

struct TableColumns {
  struct Lists {
    std::vector<float> values;
    std::vector<int64_t> lengths;
  };
  std::vector<float> samples;           // (rows, sample columns); NaN for what is no number
  std::vector<double> numbers;          // (rows, number columns)
  std::vector<std::string_view> texts;  // (rows, text columns)
  std::vector<Lists> lists;             // for each list column
  size_t rows = 0;
  size_t damaged = 0;        // rows of another length, or with a broken list
  size_t wordy = 0;          // rows without any sample: log lines, or the header again
  size_t unread = 0;         // bytes at the end, of a row whose quote may close in the text to come
  bool met_complex = false;  // although `is_complex` was not set
};

TableColumns parse_table(std::string_view text, const TableShape& shape, bool is_last);

}  // namespace csi::formats
