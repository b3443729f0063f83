// One stage of a model file: its type, settings and arrays, none of them trusted yet.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/memory.h"

namespace csi {

// Borrowed, contiguous, and only valid while the engine is being built.
struct Array {
  const void* data;
  enum Type { kInt8, kInt32, kFloat } type;
  std::vector<int64_t> shape;
};

struct StageSpec {
  static constexpr int kAny = -1;
  static constexpr int kLargestSize = 1 << 20;

  std::string type;
  std::map<std::string, double> numbers;
  std::map<std::string, Array> arrays;

  bool has(const std::string& name) const { return numbers.count(name); }

  int integer(const std::string& name, int lowest = 1, int highest = kLargestSize) const;

  float number(const std::string& name) const;
  float scale(const std::string& name) const;

  // From `name`.scale and `name`.zero_point; none where the stage has neither, as in a float model.
  std::optional<Quantization> quantization(const std::string& name) const;

  const Array& array(const std::string& name, bool is_int8, const std::vector<int>& shape) const;

  // A copy in which the last axis is padded with zeros to a multiple of `step`.
  Aligned<float> floats(const std::string& name, const std::vector<int>& shape, int step = 1) const;

  std::vector<int32_t> integers(const std::string& name, const std::vector<int>& shape) const;

  // The length of an array's first axis.
  int length(const std::string& name) const;
};

}  // namespace csi
