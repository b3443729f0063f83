#include "formats/numbers.h"

namespace csi::formats {
namespace {

class Scanner {
 public:
  explicit Scanner(std::string_view text) : at_(text.data()), end_(at_ + text.size()) {}

  size_t left() const { return end_ - at_; }

  bool accept(char wanted) {
    if (at_ == end_ || *at_ != wanted) return false;
    ++at_;
    return true;
  }

  // Returns whether there was any.
  bool skip_space() {
    const char* start = at_;
    while (at_ != end_ && (*at_ == ' ' || *at_ == '\n' || *at_ == '\r' || *at_ == '\t')) ++at_;
    return at_ != start;
  }

  bool accept_token(char wanted) {
    skip_space();
    return accept(wanted);
  }

  // Consumes a minus sign without a branch: signs are a coin toss.
  int sign() {
    const bool negative = at_ != end_ && *at_ == '-';
    at_ += negative;
    return 1 - 2 * negative;
  }

  // Appends digits to `value`, which wraps past 19 of them, and returns their number.
  size_t digits(uint64_t& value) {
    const char* start = at_;
    for (; at_ != end_ && *at_ >= '0' && *at_ <= '9'; ++at_) value = value * 10 + (*at_ - '0');
    return at_ - start;
  }

  // The + or - between the parts of a complex number, or 0.
  int joint() {
    const int joint = at_ == end_ ? 0 : (*at_ == '+') - (*at_ == '-');
    at_ += joint != 0;
    return joint;
  }

  bool decimal(int sign, float& number) {
    uint64_t value = 0;
    const size_t whole = digits(value), places = accept('.') ? digits(value) : 0;
    if (whole == 0 || whole + places > 18) return false;
    double exact = static_cast<int64_t>(value);
    if (places) {
      double divisor = 1;
      for (size_t i = 0; i < places; ++i) divisor *= 10;
      exact /= divisor;
    }
    number = static_cast<float>(sign * exact);
    return true;
  }

 private:
  const char *at_, *end_;
};

bool read_complex(Scanner& text, float* out) {
  if (!text.accept_token('"')) return false;
  const bool bracketed = text.accept('(');
  out[1] = 0;
  if (!text.decimal(text.sign(), out[0])) return false;
  if (const int joint = text.joint()) {
    if (!text.decimal(joint, out[1]) || !text.accept('j')) return false;
  } else if (text.accept('j')) {
    std::swap(out[0], out[1]);
  }
  return (!bracketed || text.accept(')')) && text.accept('"');
}

}  // namespace

bool parse_integers(std::string_view list, std::vector<int16_t>& values) {
  Scanner text(list);
  text.skip_space();
  while (text.left()) {
    const int sign = text.sign();
    uint64_t value = 0;
    const size_t digits = text.digits(value);
    if (digits == 0 || digits > 5 || value > uint64_t{INT16_MAX} + (sign < 0)) return false;
    values.push_back(static_cast<int16_t>(sign * static_cast<int>(value)));
    const bool comma = text.accept(',');
    if (!text.skip_space() && !comma && text.left()) return false;
  }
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
      if (!read_complex(text, table.values.extend(2))) return std::nullopt;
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
