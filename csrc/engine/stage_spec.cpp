#include "engine/stage_spec.h"

#include <algorithm>
#include <cmath>

namespace csi {
namespace {

template <class Value>
const Value& find(const std::map<std::string, Value>& entries, const std::string& name) {
  const auto entry = entries.find(name);
  require(entry != entries.end(), name + " is missing");
  return entry->second;
}

const Array& find_shaped(const std::map<std::string, Array>& arrays, const std::string& name,
                         const std::vector<int>& shape) {
  const Array& array = find(arrays, name);
  const auto fits = [](int wanted, int64_t found) {
    return found > 0 &&
           (wanted == StageSpec::kAny ? found <= StageSpec::kLargestSize : wanted == found);
  };
  require(std::equal(shape.begin(), shape.end(), array.shape.begin(), array.shape.end(), fits),
          name + " has a shape that does not fit the stage's input");
  return array;
}

size_t element_count(const Array& array) {
  size_t count = 1;
  for (const int64_t length : array.shape) count *= length;
  return count;
}

}  // namespace

int StageSpec::integer(const std::string& name, int lowest, int highest) const {
  const double value = find(numbers, name);
  require(value >= lowest && value <= highest && value == std::floor(value),
          name + " must be a whole number from " + std::to_string(lowest) + " to " +
              std::to_string(highest));
  return value;
}

float StageSpec::number(const std::string& name) const {
  const double value = find(numbers, name);
  require(std::abs(value) < 1e12, name + " is out of range");
  return value;
}

float StageSpec::scale(const std::string& name) const {
  const double value = find(numbers, name);
  require(value > 1e-12 && value < 1e12, name + " is out of range");
  return value;
}

std::optional<Quantization> StageSpec::quantization(const std::string& name) const {
  if (!numbers.count(name + ".scale")) return std::nullopt;
  return Quantization{scale(name + ".scale"), integer(name + ".zero_point", 0, kTopActivation)};
}

const Array& StageSpec::array(const std::string& name, bool is_int8,
                              const std::vector<int>& shape) const {
  const Array& array = find_shaped(arrays, name, shape);
  require(array.type == (is_int8 ? Array::kInt8 : Array::kFloat),
          name + (is_int8 ? " must be int8" : " must be float32"));
  if (!is_int8) {
    const float* values = static_cast<const float*>(array.data);
    const auto finite = [](float value) { return std::isfinite(value); };
    require(std::all_of(values, values + element_count(array), finite), name + " is not finite");
  }
  return array;
}

Aligned<float> StageSpec::floats(const std::string& name, const std::vector<int>& shape,
                                 int step) const {
  const Array& source = array(name, false, shape);
  const size_t length = source.shape.back(), pitch = round_up<size_t>(length, step);
  Aligned<float> copy(element_count(source) / length * pitch);
  for (size_t row = 0; row * pitch < copy.size(); ++row) {
    std::copy_n(static_cast<const float*>(source.data) + row * length, length, &copy[row * pitch]);
  }
  return copy;
}

std::vector<int32_t> StageSpec::integers(const std::string& name,
                                         const std::vector<int>& shape) const {
  const Array& array = find_shaped(arrays, name, shape);
  require(array.type == Array::kInt32, name + " must be int32");
  const int32_t* values = static_cast<const int32_t*>(array.data);
  return {values, values + element_count(array)};
}

int StageSpec::length(const std::string& name) const {
  const std::vector<int64_t>& shape = find(arrays, name).shape;
  require(!shape.empty() && shape[0] > 0 && shape[0] <= kLargestSize, name + " has no valid size");
  return shape[0];
}

}  // namespace csi
