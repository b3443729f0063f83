// The steps of an LSTM or a GRU, as PyTorch defines them.
#pragma once

#include "kernels/layer_product.h"

namespace csi::CSI_ISA {

// `sums` are the state's part of the gates. Each pass has only short chains of steps that wait for
// each other, so that a CPU can overlap the passes' vectors.
CSI_INLINE void lstm_step(const float* input, float* sums, int pitch, float* cell, float* state) {
  for (int c = 0; c < pitch; c += kLanes) {
    F32 gates[4];  // input, forget, candidate and output
    CSI_EACH(i, 4) gates[i] = load<F32>(input + i * pitch + c) + load<F32>(sums + i * pitch + c);
    gates[2] += gates[2];  // tanh(x) = 2 sigmoid(2 x) - 1
    logistic(gates);
    store(cell + c, gates[1] * load<F32>(cell + c) + gates[0] * (2.0f * gates[2] - 1.0f));
    store(sums + c, gates[3]);
  }
  for (int c = 0; c < pitch; c += kLanes) {
    F32 x[] = {load<F32>(cell + c)};
    hyperbolic_tangent(x);
    store(state + c, x[0] * load<F32>(sums + c));
  }
}

CSI_INLINE void gru_step(const float* input, float* sums, int pitch, float* state) {
  for (int c = 0; c < pitch; c += kLanes) {
    F32 gates[2];  // reset and update
    CSI_EACH(i, 2) gates[i] = load<F32>(input + i * pitch + c) + load<F32>(sums + i * pitch + c);
    logistic(gates);
    store(sums + c, load<F32>(input + 2 * pitch + c) + gates[0] * load<F32>(sums + 2 * pitch + c));
    store(sums + pitch + c, gates[1]);
  }
  for (int c = 0; c < pitch; c += kLanes) {
    F32 fresh[] = {load<F32>(sums + c)};
    hyperbolic_tangent(fresh);
    const F32 before = load<F32>(state - pitch + c);
    store(state + c, fresh[0] + load<F32>(sums + pitch + c) * (before - fresh[0]));
  }
}

inline void recur(const RecurrentArgs& given) {
  const RecurrentArgs args = given;
  const int pitch = args.pitch;
  const BytePanels<false> bytes(args.state);
  float *const sums = args.scratch, *const cell = sums + 4 * pitch, *state = args.states;
  for (int c = 0; c < pitch; c += kLanes) store(cell + c, F32{});
  for (int step = 0; step < args.steps; ++step) {
    if (args.matrix.is_int8) {
      int8_t* const rounded = static_cast<int8_t*>(args.state.data);
      for (int c = 0; c < pitch; c += kPanel) write_panel(bytes, state + c, rounded + c);
      multiply_row<int8_t>(args.matrix, rounded, 0, args.matrix.panels, step % 2, sums);
    } else {
      multiply_row<float>(args.matrix, state, 0, args.matrix.panels, step % 2, sums);
    }
    state += pitch;
    const float* input = args.inputs + args.offsets[step];
    args.is_lstm ? lstm_step(input, sums, pitch, cell, state) : gru_step(input, sums, pitch, state);
  }
}

}  // namespace csi::CSI_ISA
