// Reads numbers from text, one token at a time. Unlike strtod it ignores the locale.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace csi::formats {

class Scanner {
 public:
  explicit Scanner(std::string_view text, char decimal_mark = '.')
      : at_(text.data()), end_(at_ + text.size()), decimal_mark_(decimal_mark) {}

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

  // Fails on more than `most_digits`, which is from 4 to 9.
  bool integer(int most_digits, int& number) {
    const int negative = sign() < 0;
    const char* start = at_;
    for (number = short_number(); at_digit() && at_ - start < most_digits; ++at_) {
      number = number * 10 + (*at_ - '0');
    }
    number *= 1 - 2 * negative;
    return at_ != start && !at_digit();
  }

  // As Python, NumPy and MATLAB write them: 1.5, 2e-3j, (1-2j), 1 + 2i, (1+-2j).
  bool complex(std::complex<double>& number) {
    const bool bracketed = accept('(');
    double first, second;
    if (!real(first)) return false;
    if (accept_unit()) {
      number = {0, first};
    } else if (const int joint = (skip_space(), sign())) {
      skip_space();
      if (!real(second) || !accept_unit()) return false;
      number = {first, joint * second};
    } else {
      number = first;
    }
    return !bracketed || accept(')');
  }

  // Within a few units in the last place of a double, far finer than the float32 that is kept.
  bool real(double& number) {
    constexpr int64_t kFull = 900'000'000'000'000'000;
    const int negative = sign() < 0;
    int64_t mantissa = 0, exponent = 0;
    bool any = at_digit();
    for (; at_digit(); ++at_) {
      mantissa < kFull ? mantissa = mantissa * 10 + (*at_ - '0') : ++exponent;
    }
    if (accept('.') || accept(decimal_mark_)) {
      for (any |= at_digit(); at_digit(); ++at_) {
        if (mantissa >= kFull) continue;
        mantissa = mantissa * 10 + (*at_ - '0');
        --exponent;
      }
    }
    if (int written = 0; accept('e') || accept('E')) {
      if (!integer(4, written)) return false;
      exponent += written;
    }
    number = scaled(static_cast<double>(mantissa * (1 - 2 * negative)), exponent);
    return any;
  }

 private:
  bool at_digit() const { return at_ != end_ && *at_ >= '0' && *at_ <= '9'; }
  bool accept_unit() { return accept('j') || accept('i'); }

  // Up to three digits at once, since a loop would mispredict how many there are. Else 0.
  int short_number() {
    if (left() < 4) return 0;
    uint32_t digits;
    std::memcpy(&digits, at_, 4);
    digits ^= 0x30303030;
    const uint32_t others = ((digits + 0x76767676) | digits) & 0x80808080;
    const int count = others ? __builtin_ctz(others) / 8 : 0;
    if (count == 0) return 0;
    at_ += count;
    digits <<= 32 - 8 * count;
    return (digits >> 8 & 0xff) * 100 + (digits >> 16 & 0xff) * 10 + (digits >> 24);
  }

  // 1, -1, or 0 where there is none. Signs are a coin toss, so this does not branch on them.
  int sign() {
    const int sign = at_ == end_ ? 0 : (*at_ == '+') - (*at_ == '-');
    at_ += sign != 0;
    return sign;
  }

  static double scaled(double value, int64_t exponent) {
    static constexpr double kTens[] = {1,    1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                       1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                       1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    if (exponent == 0 || value == 0) return value;
    const int64_t size = std::abs(exponent);
    const double factor = size <= 22 ? kTens[size] : std::pow(10.0, static_cast<double>(size));
    return exponent < 0 ? value / factor : value * factor;
  }

  const char *at_, *end_;
  char decimal_mark_;
};

}  // namespace csi::formats
