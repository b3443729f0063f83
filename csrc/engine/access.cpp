#include "engine/access.h"

#include <algorithm>
#include <cmath>

namespace csi {

std::vector<int32_t> read_offsets(const StageSpec& spec, const std::string& name,
                                  Pipeline& pipeline) {
  const std::vector<int32_t> rows = spec.integers(name + ".rows", {StageSpec::kAny});
  const std::vector<int32_t> columns = spec.integers(name + ".columns", {StageSpec::kAny});
  pipeline.tables.reserve(double(rows.size()) * columns.size() * sizeof(int32_t));
  std::vector<int32_t> offsets;
  offsets.reserve(rows.size() * columns.size());
  bool valid = true;
  for (const int64_t row : rows) {
    for (const int64_t column : columns) {
      valid &= row + column >= 0 && row + column < ArenaPlan::kLimitBytes;
      offsets.push_back(int32_t(row + column));
    }
  }
  require(valid, name + " has an offset that is out of range");
  return offsets;
}

Access::Access(const StageSpec& spec, const std::string& name, Pipeline& pipeline)
    : name_(name),
      buffer_(pipeline.buffer(spec, name + ".buffer")),
      offsets_(read_offsets(spec, name, pipeline)),
      step_(spec.has(name + ".step") ? spec.integer(name + ".step", 0, 1 << 30) : 1) {
  require(step_ == 1 || element() == Element::kFloat, name + " must be contiguous or float");
  if (element() == Element::kInt16) grid_.scale = buffer_.unit;
  if (element() != Element::kInt8) return;
  require(spec.has(name + ".scale"), name + ".scale is missing");
  grid_ = *spec.quantization(name);
}

const Access& Access::checked(int pixels, int channels, int32_t beyond) const {
  require(this->pixels() == pixels, name_ + " has another number of pixels than the stage needs");
  const int64_t last = *std::max_element(offsets_.begin(), offsets_.end());
  require(last + beyond + int64_t{channels - 1} * step_ < buffer_.size,
          name_ + " reaches past its buffer");
  return *this;
}

std::optional<Access> optional_access(const StageSpec& spec, const std::string& name,
                                      Pipeline& pipeline) {
  if (!spec.has(name + ".buffer")) return std::nullopt;
  return Access(spec, name, pipeline);
}

Target byte_target(void* data, const int32_t* offsets, Quantization grid, float lowest,
                   float highest) {
  const float steps = 1 / grid.scale, zero = grid.zero_point + 0.5f;
  const auto stored = [=](float value) {
    return int8_t(std::clamp<float>(value * steps + zero, 0, kTopActivation));
  };
  return {data, offsets, true, false, steps, zero, stored(lowest), stored(highest)};
}

}  // namespace csi
