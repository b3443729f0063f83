// Two strided 3 x 3 convolutions with GELU (MSPoolNet equation 6), batch norm folded in.
//
// They run band by band. The first one's output, the "middle", exists only for one band and only in
// the columns that the second one reads. In an int8 model each band has its own scales.
#include "engine/linear.h"
#include "engine/stage.h"

namespace csi {
namespace {

constexpr int kBandRows = 6;  // of the output
constexpr int kLargestStride = 64;

struct Stride {
  int rows, columns;

  Stride(const StageSpec& spec, const std::string& name)
      : rows(spec.integer(name + ".row_stride", 1, kLargestStride)),
        columns(spec.integer(name + ".column_stride", 1, kLargestStride)) {}

  int rows_under(int output_rows) const { return (output_rows - 1) * rows + 3; }
};

// One thread's band. In a float model only `middle` is used.
struct Band {
  Tensor input_bytes, middle, middle_bytes, output;
};

class Stem : public Stage {
 public:
  Stem(const StageSpec& spec, Pipeline& pipeline)
      : Stage(pipeline),
        input_(pipeline.features()),
        int8_(input_.element == Element::kInt16),
        first_stride_(spec, "first"),
        second_stride_(spec, "second"),
        middle_rows_(divide_up(input_.rows, first_stride_.rows)),
        middle_columns_(divide_up(input_.columns, first_stride_.columns)),
        shape_{1, divide_up(middle_rows_, second_stride_.rows),
               divide_up(middle_columns_, second_stride_.columns), spec.length("second.weight")},
        overlap_(std::max(3 - second_stride_.rows, 0)),
        column_step_(std::min(second_stride_.columns, 3)),
        input_ladder_(ladder(finest_for_features(input_.unit))),
        middle_ladder_(ladder(kFinestForGelu)),
        bands_(reserve_bands(pipeline, spec.length("first.weight"))),
        first_(kernels_, spec, "first", input_ladder_,
               Reach::windows(int8_ ? bands_[0].input_bytes : input_)),
        second_(
            kernels_, spec, "second", middle_ladder_,
            {grid_offsets(3, bands_[0].middle.row_pitch, 1, 0), 3 * bands_[0].middle.pixel_pitch}) {
    output_ =
        Tensor::reserve_channels(pipeline.arena, shape_, int8_ ? Element::kInt8 : Element::kFloat);
    output_.zero_point = kFinestForGelu.zero_point;
    plan_offsets();
    pipeline.current = output_;
  }

  void run(Call& call) const override {
    call.team.share(divide_up(output_.rows, kBandRows), [&](int part, int first, int stop) {
      const Band& band = bands_[part];
      // Rows that two bands share are computed just as a single thread would compute them, so that
      // the number of threads changes no result.
      float unit = first ? run_first(call.arena, band, first - 1) : 0;
      for (int index = first; index < stop; ++index) {
        const float overlap_unit = std::exchange(unit, run_first(call.arena, band, index));
        run_second(call.arena, band, index, index ? overlap_unit : unit, unit);
      }
    });
  }

 private:
  std::optional<ScaleLadder> ladder(Quantization finest) const {
    return int8_ ? std::optional(ScaleLadder(finest)) : std::nullopt;
  }

  int rows_of(int index) const { return std::min(kBandRows, shape_.rows - index * kBandRows); }

  std::vector<Band> reserve_bands(Pipeline& pipeline, int middle_channels) const {
    const int height = second_stride_.rows_under(rows_of(0));
    const Shape input{input_.planes, first_stride_.rows_under(std::min(height, middle_rows_)),
                      input_.columns, 1};
    const Shape middle{1, height, (shape_.columns - 1) * column_step_ + 3, middle_channels};
    const Shape output{1, rows_of(0), shape_.columns, shape_.channels};
    ArenaPlan& arena = pipeline.arena;
    std::vector<Band> bands(pipeline.threads);
    for (Band& band : bands) {
      band.middle = Tensor::reserve_channels(arena, middle, input_.element);
      if (!int8_) continue;
      band.input_bytes = Tensor::reserve_features(arena, input, Element::kInt8, input_.row_slack());
      band.middle_bytes = Tensor::reserve_channels(arena, middle, Element::kInt8);
      band.output = Tensor::reserve_channels(arena, output, Element::kInt16);
    }
    return bands;
  }

  void plan_offsets() {
    const Tensor& middle = bands_[0].middle;
    for (int row = 0; row < std::min(middle.rows, middle_rows_); ++row) {
      for (int place = 0; place < middle.columns; ++place) {
        const int reader = std::min(place / column_step_, shape_.columns - 1);
        const int column = reader * second_stride_.columns + place - reader * column_step_ - 1;
        if (column < 0 || column >= middle_columns_) continue;  // padding, which stays zero
        first_inputs_.push_back(row * first_stride_.rows * input_.row_pitch +
                                column * first_stride_.columns);
        first_outputs_.push_back(row * middle.row_pitch + place * middle.pixel_pitch);
      }
      if (row == 0) used_columns_ = first_inputs_.size();
    }
    second_inputs_ = grid_offsets(rows_of(0), second_stride_.rows * middle.row_pitch,
                                  shape_.columns, column_step_ * middle.pixel_pitch);
    second_outputs_ =
        grid_offsets(rows_of(0), output_.row_pitch, shape_.columns, output_.pixel_pitch);
  }

  // Fills the band's middle, and returns the unit of the rows that are new.
  float run_first(char* arena, const Band& band, int index) const {
    const Tensor& middle = band.middle;
    const size_t row_bytes = size_t(middle.row_pitch) * middle.element_bytes();
    const int top =
        index * kBandRows * second_stride_.rows - 1;  // its row 0, among all the middle's
    const int height = second_stride_.rows_under(rows_of(index));
    const int start = index ? overlap_ : 1, stop = std::min(height, middle_rows_ - top);
    if (index) {
      std::memmove(middle.at(arena), middle.at(arena, middle.rows - start), start * row_bytes);
    } else {
      std::memset(middle.at(arena), 0, row_bytes);
    }
    std::memset(middle.at(arena, stop), 0, (height - stop) * row_bytes);
    if (start >= stop) return 0;

    const int first_row = (top + start) * first_stride_.rows;
    const void* source = input_.at(arena, first_row);
    int rung = 0;
    if (int8_) {
      // From the border's corner on, so that the padding is converted too.
      const auto planes = [&](int plane) {
        return Int16Strip{input_.at<int16_t>(arena, first_row - 1, plane) - 1, input_.unit,
                          band.input_bytes.at<int8_t>(arena, -1, plane) - 1};
      };
      const int length = first_stride_.rows_under(stop - start) * input_.row_pitch;
      rung = input_ladder_->quantize(kernels_, planes, input_.planes, length);
      source = band.input_bytes.at(arena);
    }
    return first_.run({source, first_inputs_.data(), middle.at(arena, start), first_outputs_.data(),
                       (stop - start) * used_columns_},
                      rung);
  }

  void run_second(char* arena, const Band& band, int index, float overlap_unit, float unit) const {
    const int first_row = index * kBandRows, rows = rows_of(index);
    Pixels pixels{band.middle.at(arena), second_inputs_.data(), output_.at(arena, first_row),
                  second_outputs_.data(), rows * shape_.columns};
    if (!int8_) return void(second_.run(pixels, 0));

    const auto middle_rows = [&](int row) {
      return Int16Strip{band.middle.at<int16_t>(arena, row), row < overlap_ ? overlap_unit : unit,
                        band.middle_bytes.at<int8_t>(arena, row)};
    };
    const int rung = middle_ladder_->quantize(
        kernels_, middle_rows, second_stride_.rows_under(rows), band.middle.row_pitch);
    pixels.input = band.middle_bytes.at(arena);
    pixels.output = band.output.at(arena);
    const float output_unit = second_.run(pixels, rung);
    for (int row = 0; row < rows; ++row) {
      const auto only = [&](int) {
        return Int16Strip{band.output.at<int16_t>(arena, row), output_unit,
                          output_.at<int8_t>(arena, first_row + row)};
      };
      output_.row_scale(arena, first_row + row) =
          quantize_freely(kernels_, kFinestForGelu, only, 1, output_.row_pitch);
    }
  }

  const Tensor input_;
  const bool int8_;
  const Stride first_stride_, second_stride_;
  const int middle_rows_, middle_columns_;
  const Shape shape_;
  const int overlap_;      // middle rows that a band shares with the one before
  const int column_step_;  // of the second convolution, once the unread columns are left out
  const std::optional<ScaleLadder> input_ladder_, middle_ladder_;
  const std::vector<Band> bands_;
  const LinearGelu first_, second_;
  int used_columns_ = 0;
  std::vector<int32_t> first_inputs_, first_outputs_, second_inputs_, second_outputs_;
};

}  // namespace

std::unique_ptr<Stage> make_stem(const StageSpec& spec, Pipeline& pipeline) {
  return std::make_unique<Stem>(spec, pipeline);
}

}  // namespace csi
