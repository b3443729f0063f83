// Where a general stage reads or writes: a buffer, and each pixel's offset in it.
#pragma once

#include "engine/stage.h"

namespace csi {

// Every sum of one entry of `name`.rows and one of `name`.columns, row by row. None is negative.
std::vector<int32_t> read_offsets(const StageSpec& spec, const std::string& name,
                                  Pipeline& pipeline);

// Reads `name`.buffer, the offsets `name`, `name`.step if it is not 1, and for int8 the grid.
class Access {
 public:
  Access(const StageSpec& spec, const std::string& name, Pipeline& pipeline);

  int pixels() const { return offsets_.size(); }
  Element element() const { return buffer_.element; }
  Quantization grid() const { return grid_; }
  bool is_contiguous(Element element) const { return step_ == 1 && buffer_.element == element; }

  // Checks that `pixels` pixels of `channels` channels lie in the buffer, even `beyond` further on.
  const Access& checked(int pixels, int channels, int32_t beyond = 0) const;

  Operand operand(char* arena, int first = 0) const {
    return {arena + buffer_.origin, offsets_.data() + first, step_, buffer_.element, grid_};
  }

 private:
  std::string name_;
  Buffer buffer_;
  std::vector<int32_t> offsets_;
  int step_;
  Quantization grid_{};
};

// None unless the stage has `name`.buffer.
std::optional<Access> optional_access(const StageSpec& spec, const std::string& name,
                                      Pipeline& pipeline);

// int8 on `grid`, of values that lie between the limits.
Target byte_target(void* data, const int32_t* offsets, Quantization grid, float lowest,
                   float highest);

}  // namespace csi
