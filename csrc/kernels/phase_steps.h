// Packets to phase steps (features/settings.py says what they are).
#pragma once

#include "kernels/packet_block.h"

namespace csi::CSI_ISA {

// Turns pair products, or sums of them, into steps.
class PhaseReference {
 public:
  // From the sum of all of a packet's pair products.
  explicit PhaseReference(Complex sum) {
    const F32 gain = 2 / square_root(sum.power() + 1e-6f);
    unit_ = {sum.real * gain, sum.imaginary * gain};
  }

  CSI_INLINE F32 step(Complex product) const {
    return product.imaginary * unit_.real - product.real * unit_.imaginary;
  }

 private:
  Complex unit_;
};

// The samples must be complex.
inline void phase_steps(const AmplitudeArgs& given) {
  const AmplitudeArgs args = given;
  const PacketBlock block(args);
  Complex* const products = reinterpret_cast<Complex*>(block.spare());
  const int width = round_up(args.kept, kLanes);
  for (int c = args.kept; c < width; ++c) products[c] = Complex{};
  for (int first = 0; first < args.packets.rows; first += kLanes) {
    block.read(first);
    Complex sum{};
    for (int c = 0; c < args.kept; ++c) {
      const Complex sample = block.sample(args.columns[c]);
      sum += products[c] = block.pair_product(sample, sample.power(), args.partners[c]);
    }
    const PhaseReference reference(sum);
    float* const out = static_cast<float*>(args.out) + first * args.out_pitch;
    // Right to left, so that in densely packed rows a last vector's excess is overwritten.
    for (int c = width - kLanes; c >= 0; c -= kLanes) {
      F32 tile[kLanes];
      CSI_EACH(i, kLanes) tile[i] = reference.step(products[c + i]);
      transpose_tile(tile);
      CSI_EACH(i, kLanes) {
        if (first + i < args.packets.rows) store(out + i * args.out_pitch + c, tile[i]);
      }
    }
  }
}

}  // namespace csi::CSI_ISA
