// What every first stage takes from the input description: the window's shape and the mask.
#pragma once

#include <algorithm>

#include "engine/stage.h"
#include "features/amplitude.h"

namespace csi {

inline Scaling read_scaling(const StageSpec& spec) {
  return Scaling(spec.integer("scaling", 0, int(Scaling::kGiven)));
}

inline AmplitudeExtractor open_input(const StageSpec& spec, Pipeline& pipeline, Scaling scaling) {
  pipeline.window = {spec.integer("receivers"), spec.integer("packets"),
                     spec.integer("subcarriers"), 1};
  const Aligned<float> columns = spec.floats("columns", {StageSpec::kAny});
  const auto valid = [](float column) { return column >= 0 && column < StageSpec::kLargestSize; };
  require(std::all_of(columns.begin(), columns.end(), valid), "a column is out of range");
  return {pipeline.kernels,
          {columns.begin(), columns.end()},
          pipeline.window.columns,
          spec.integer("remove_gain", 0, 1) == 1,
          scaling};
}

}  // namespace csi
