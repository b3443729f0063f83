// A matrix without the zeros at the ends of its rows, such as half of a triangular one.
#pragma once

#include <algorithm>

#include "engine/memory.h"

namespace csi {

class TrimmedMatrix {
 public:
  // Some rows, and the columns in which any of them is not zero.
  struct Block {
    int first_row, rows, first_column, columns;
    size_t offset;
  };

  TrimmedMatrix() = default;

  // A block's columns are widened to a multiple of `step` where they can be, and are never none.
  TrimmedMatrix(const Aligned<float>& matrix, int columns, int block_rows, int step = 1) {
    for (int top = 0, rows = matrix.size() / columns; top < rows; top += block_rows) {
      const int height = std::min(block_rows, rows - top);
      const float* const values = &matrix[size_t(top) * columns];
      int first = columns - 1, stop = 0;
      for (int row = 0; row < height; ++row) {
        for (int column = 0; column < columns; ++column) {
          if (values[ptrdiff_t{row} * columns + column] == 0) continue;
          first = std::min(first, column);
          stop = std::max(stop, column + 1);
        }
      }
      const int width = std::min(round_up(std::max(stop - first, 1), step), columns - first);
      blocks_.push_back({top, height, first, width, values_.size()});
      for (int row = 0; row < height; ++row) {
        const float* const start = values + ptrdiff_t{row} * columns + first;
        values_.insert(values_.end(), start, start + width);
      }
    }
  }

  const std::vector<Block>& blocks() const { return blocks_; }
  const float* values(const Block& block) const { return &values_[block.offset]; }

 private:
  std::vector<Block> blocks_;
  Aligned<float> values_;
};

}  // namespace csi
