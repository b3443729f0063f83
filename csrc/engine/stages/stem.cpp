// Two strided 3 x 3 convolutions with GELU (MSPoolNet equation 6), batch norm folded in.
// The first one's output exists only as a band of rows that stays in the first-level cache, and
// only in the columns that the second one reads.
#include <algorithm>

#include "engine/linear.h"
#include "engine/stage.h"

namespace csi {
namespace {

constexpr int kBandBytes = 12 << 10;
constexpr int kFewestBandRows = 3;
constexpr int kLargestStride = 64;

struct Stride {
  int rows, columns;

  Stride(const StageSpec& spec, const std::string& name)
      : rows(spec.integer(name + ".row_stride", 1, kLargestStride)),
        columns(spec.integer(name + ".column_stride", 1, kLargestStride)) {}
};

class Stem : public Stage {
 public:
  Stem(const StageSpec& spec, Pipeline& pipeline)
      : Stage(pipeline),
        input_(pipeline.features()),
        first_stride_(spec, "first"),
        second_stride_(spec, "second"),
        first_(kernels_, spec, "first", input_.quantization, Reach::windows(input_)),
        middle_rows_(divide_up(input_.rows, first_stride_.rows)),
        middle_columns_(divide_up(input_.columns, first_stride_.columns)),
        band_rows_(choose_band_rows()),
        bands_(reserve_bands(pipeline)),
        second_(kernels_, spec, "second", first_.output_quantization(), second_reach()) {
    const Shape shape{1, divide_up(middle_rows_, second_stride_.rows),
                      divide_up(middle_columns_, second_stride_.columns), second_.outputs()};
    output_ = Tensor::reserve_channels(pipeline.arena, shape, second_.output_quantization());
    plan_offsets();
    pipeline.current = output_;
  }

  void run(Call& call) const override {
    call.team.share(output_.rows, [&](int part, int first, int stop) {
      for (int row = first; row < stop; row += band_rows_) {
        run_band(call.arena, bands_[part], row, std::min(band_rows_, stop - row), row > first);
      }
    });
  }

 private:
  // How many rows of the first convolution make `rows` of the second.
  int rows_under(int rows) const { return (rows - 1) * second_stride_.rows + 3; }

  int choose_band_rows() const {
    const double row_bytes = double(middle_columns_) * round_up(first_.outputs(), kPanel) *
                             input_.element_bytes() * second_stride_.rows;
    const int rows = std::max<int>(kBandBytes / row_bytes, kFewestBandRows);
    return std::min(rows, divide_up(middle_rows_, second_stride_.rows));
  }

  std::vector<Tensor> reserve_bands(Pipeline& pipeline) const {
    // Columns 0 and last are the second convolution's padding.
    const Shape shape{1, rows_under(band_rows_), middle_columns_ + 2, first_.outputs()};
    std::vector<Tensor> bands;
    for (int part = 0; part < pipeline.threads; ++part) {
      bands.push_back(
          Tensor::reserve_channels(pipeline.arena, shape, first_.output_quantization()));
    }
    return bands;
  }

  Reach second_reach() const {
    return {grid_offsets(3, bands_[0].row_pitch, 1, 0), 3 * bands_[0].pixel_pitch};
  }

  void plan_offsets() {
    const Tensor& band = bands_[0];
    for (int row = 0; row < std::min(band.rows, middle_rows_); ++row) {
      for (int column = 0; column < middle_columns_; ++column) {
        const int reader = std::min((column + 1) / second_stride_.columns, output_.columns - 1);
        if (column > reader * second_stride_.columns + 1) continue;
        first_inputs_.push_back(row * first_stride_.rows * input_.row_pitch +
                                column * first_stride_.columns);
        first_outputs_.push_back(row * band.row_pitch + (column + 1) * band.pixel_pitch);
      }
      if (row == 0) used_columns_ = first_inputs_.size();
    }
    second_inputs_ = grid_offsets(band_rows_, second_stride_.rows * band.row_pitch, output_.columns,
                                  second_stride_.columns * band.pixel_pitch);
    second_outputs_ =
        grid_offsets(band_rows_, output_.row_pitch, output_.columns, output_.pixel_pitch);
  }

  void run_band(char* arena, const Tensor& band, int row, int rows, bool follows_band) const {
    const size_t row_bytes = size_t(band.row_pitch) * band.element_bytes();
    const int top = row * second_stride_.rows - 1;  // the band's row 0, in the first's output
    const int height = rows_under(rows);
    const int stop = std::min(height, middle_rows_ - top);
    int start = 0;
    if (follows_band) {
      start = std::max(3 - second_stride_.rows, 0);
      std::memmove(band.at(arena), band.at(arena, band.rows - start), start * row_bytes);
    } else if (top < 0) {
      start = 1;
      std::memset(band.at(arena), band.zero_byte(), row_bytes);
    }
    if (start < stop) {
      first_.run({input_.at(arena, (top + start) * first_stride_.rows), first_inputs_.data(),
                  band.at(arena, start), first_outputs_.data(), (stop - start) * used_columns_});
    }
    std::memset(band.at(arena, stop), band.zero_byte(), (height - stop) * row_bytes);
    second_.run({band.at(arena), second_inputs_.data(), output_.at(arena, row),
                 second_outputs_.data(), rows * output_.columns});
  }

  const Tensor input_;
  const Stride first_stride_, second_stride_;
  const LinearGelu first_;
  const int middle_rows_, middle_columns_;
  const int band_rows_;  // of the second convolution
  const std::vector<Tensor> bands_;
  const LinearGelu second_;
  int used_columns_ = 0;
  std::vector<int32_t> first_inputs_, first_outputs_, second_inputs_, second_outputs_;
};

}  // namespace

std::unique_ptr<Stage> make_stem(const StageSpec& spec, Pipeline& pipeline) {
  return std::make_unique<Stem>(spec, pipeline);
}

}  // namespace csi
