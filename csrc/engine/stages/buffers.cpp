// The memory of the general stages that follow. Buffer 0 is the output of the stage before, as it
// lies. Buffer i + 1 has sizes[i] elements of element_bytes[i] bytes. It starts as fills[i], which
// lasts wherever no stage writes and so is padding, or as the array `constant`i + 1.
#include <algorithm>

#include "engine/stage.h"

namespace csi {
namespace {

class Buffers : public Stage {
 public:
  Buffers(const StageSpec& spec, Pipeline& pipeline) : Stage(pipeline) {
    const Tensor& given = pipeline.current;
    require(given.element != Element::kInt8 && !pipeline.gate, "its input must be float or int16");
    const int size = (given.planes - 1) * given.plane_pitch + (given.rows - 1) * given.row_pitch +
                     given.columns * given.pixel_pitch;
    buffers_ = {{given.element, given.origin, size, false, given.unit}};
    const std::vector<int32_t> sizes = spec.integers("sizes", {StageSpec::kAny});
    const std::vector<int32_t> bytes = spec.integers("element_bytes", {int(sizes.size())});
    fills_ = spec.floats("fills", {int(sizes.size())});
    constants_.resize(sizes.size());
    for (size_t i = 0; i < sizes.size(); ++i) {
      const Element element = Element(bytes[i]);
      const bool is_activation = fills_[i] >= 0 && fills_[i] <= kTopActivation;
      require(sizes[i] > 0 &&
                  (element == Element::kFloat || (element == Element::kInt8 && is_activation)),
              "a buffer has no valid size, element or fill");
      const std::string name = "constant" + std::to_string(i + 1);
      if (element == Element::kFloat && spec.arrays.count(name)) {
        constants_[i] = spec.floats(name, {sizes[i]});
      }
      const size_t origin = pipeline.arena.reserve(double(sizes[i]) * bytes[i]);
      buffers_.push_back({element, origin, sizes[i], constants_[i].empty(), 0});
    }
    pipeline.buffers = buffers_;
  }

  void prepare(char* arena) const override {
    for (size_t i = 0; i < fills_.size(); ++i) {
      const Buffer& buffer = buffers_[i + 1];
      float* floats = reinterpret_cast<float*>(arena + buffer.origin);
      if (buffer.element == Element::kInt8) {
        std::fill_n(arena + buffer.origin, buffer.size, int(fills_[i]));
      } else if (buffer.writable) {
        std::fill_n(floats, buffer.size, fills_[i]);
      } else {
        std::copy_n(constants_[i].data(), buffer.size, floats);
      }
    }
  }

  void run(Call&) const override {}
  Values values(char*) const override { return {}; }

 private:
  std::vector<Buffer> buffers_;
  Aligned<float> fills_;
  std::vector<Aligned<float>> constants_;
};

}  // namespace

std::unique_ptr<Stage> make_buffers(const StageSpec& spec, Pipeline& pipeline) {
  return std::make_unique<Buffers>(spec, pipeline);
}

}  // namespace csi
