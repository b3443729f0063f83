// Compiled once per ISA, with CSI_ISA, CSI_SIMD_HEADER and that ISA's compiler flags.
#include "kernels/amplitude.h"
#include "kernels/antenna_ratios.h"
#include "kernels/attention.h"
#include "kernels/bands.h"
#include "kernels/haar.h"
#include "kernels/layer_product.h"
#include "kernels/matmul_outputs.h"
#include "kernels/phase_steps.h"
#include "kernels/quantize.h"
#include "kernels/recurrent.h"
#include "kernels/reductions.h"
#include "kernels/tokens.h"
#include "kernels/vectors.h"
#include "kernels/warping.h"

#define CSI_TEXT(name) #name
#define CSI_NAME(name) CSI_TEXT(name)

namespace csi::CSI_ISA {

extern const Kernels kKernels = {
    CSI_NAME(CSI_ISA),
    kWeightStep,
    amplitude_features,
    phase_steps,
    antenna_ratios,
    band_means,
    log_amplitude_moments,
    haar_step,
    multiply<int8_t, FixedPointGelu, FixedGelu>,
    multiply<int8_t, Accumulate, Accumulation>,
    multiply<float, FloatGelu>,
    multiply<float, Accumulate, Accumulation>,
    matrix_vector,
    quantize,
    largest_value,
    requantize,
    sum_floats,
    sum_activations,
    sum_planes,
    multiply_floats,
    transpose,
    layer_norm,
    depthwise_hardswish,
    average_pool,
    filter_pair,
    layer_product,
    elementwise,
    reduce_windows,
    normalize_rows,
    pack_activations,
    softmax_rows,
    recur,
    warp_step,
};

}  // namespace csi::CSI_ISA
