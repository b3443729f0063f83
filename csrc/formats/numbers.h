// The lists of numbers that make up nearly all of each text format.
#pragma once

#include <complex>
#include <optional>
#include <string_view>
#include <vector>

#include "formats/growing_floats.h"

namespace csi::formats {

// Sets `values` to integers within int16, apart by commas or spaces. False on anything else.
bool parse_integers(std::string_view text, std::vector<int16_t>& values);

struct ComplexRows {
  GrowingFloats values;  // (rows, columns, real and imaginary)
  size_t rows = 0, columns = 0;
  size_t length = 0;  // of the text read
};

// Reads the JSON at the start of `text`, if it is a list of equally long lists of strings that
// spell finite complex numbers: [["(12-34j)", "5j"], ...]. Any other spelling is left
// to a general parser.
std::optional<ComplexRows> parse_complex_rows(std::string_view text);

}  // namespace csi::formats
