// The general stages work on blocks of floats that stay in the first cache. Reading an operand into
// one, and finishing one as an Output asks, are written here for them all.
#pragma once

#include "kernels/activations.h"

namespace csi::CSI_ISA {

constexpr int kBlockValues = 2048, kWidestBlock = 256;

// Some channels of some pixels. In memory, each pixel's are padded to whole panels.
struct Block {
  int first, pixels, channel, channels;

  CSI_INLINE int pitch() const { return round_up(channels, kPanel); }
  CSI_INLINE int size() const { return pixels * pitch(); }
};

// Calls work(block), with a multiple of `multiple` pixels in all blocks but the last.
template <class Work>
CSI_INLINE void each_block_of(int first, int stop, int channels, int multiple, const Work& work) {
  const int most = kBlockValues / min(round_up(channels, kPanel), kWidestBlock);
  for (const int pixels = most / multiple * multiple; first < stop; first += pixels) {
    for (int channel = 0; channel < channels; channel += kWidestBlock) {
      work(Block{first, min(pixels, stop - first), channel, min(channels - channel, kWidestBlock)});
    }
  }
}

// Lanes from `count` on are zero.
template <class T>
CSI_INLINE F32 gather(const T* source, ptrdiff_t step, int count) {
  F32 x{};
  if (count >= kLanes) {
    CSI_EACH(i, kLanes) x[i] = source[i * step];
  } else {
    for (int i = 0; i < count; ++i) x[i] = source[i * step];
  }
  return x;
}

// read(the pixel's address, a channel, how many channels are left from it on) gives a vector.
template <class T, class Read>
CSI_INLINE void read_vectors(const Operand& operand, const Block block, float* out,
                             const Read& read) {
  const ptrdiff_t step = operand.step;
  const T* const data = static_cast<const T*>(operand.data) + block.channel * step;
  const int32_t* const offsets = operand.offsets + block.first;
  for (int pixel = 0; pixel < block.pixels; ++pixel) {
    const T* source = data + offsets[pixel];
    for (int c = 0; c < block.channels; c += kPanel, out += kPanel) {
      CSI_EACH(v, kPanelVectors) {
        const int at = c + v * kLanes;
        store(out + v * kLanes, read(source, at, block.channels - at));
      }
    }
  }
}

inline void read_block(const Operand& operand, const Block& block, float* out) {
  const ptrdiff_t step = operand.step;
  if (operand.element == Element::kInt16) {
    const float unit = operand.grid.scale;
    read_vectors<int16_t>(operand, block, out, [=](const int16_t* source, int c, int) {
      return to_float(load_widened(source + c)) * unit;
    });
  } else if (step == 1) {
    read_vectors<float>(operand, block, out,
                        [](const float* source, int c, int) { return load<F32>(source + c); });
  } else if (step == 0) {
    read_vectors<float>(operand, block, out,
                        [](const float* source, int, int) { return splat<F32>(*source); });
  } else {
    read_vectors<float>(operand, block, out, [=](const float* source, int c, int left) {
      return left > 0 ? gather(source + c * step, step, left) : F32{};
    });
  }
}

template <class Function>
CSI_INLINE void combine(const Operand& operand, const Block& block, float* values,
                        const Function& function) {
  alignas(kBytes) float others[kBlockValues];
  read_block(operand, block, others);
  for (int i = 0, size = block.size(); i < size; i += kPanel) {
    CSI_EACH(v, kPanelVectors) {
      const int at = i + v * kLanes;
      store(values + at, function(load<F32>(values + at), load<F32>(others + at)));
    }
  }
}

// Fewer than a panel, in two copies of a fixed size that may overlap.
template <class T, int Size = kPanel / 2>
CSI_INLINE void copy_few(const T* source, int count, T* out) {
  if constexpr (Size > 1) {
    if (count < Size) return copy_few<T, Size / 2>(source, count, out);
  }
  __builtin_memcpy(out, source, Size * sizeof(T));
  __builtin_memcpy(out + count - Size, source + count - Size, Size * sizeof(T));
}

// Both turn a panel of values into what a target stores. `Plain` leaves out a step that would
// change nothing: the limits of floats, or the grid of values that are on it already.
template <bool Plain>
class FloatPanels {
 public:
  using Stored = float;
  CSI_INLINE FloatPanels(const Output& output, const Target&)
      : lowest_(splat<F32>(output.lowest)), highest_(splat<F32>(output.highest)) {}

  // In this order, NaN passes through on every CPU.
  CSI_INLINE void write(const F32* x, float* out) const {
    CSI_EACH(v, kPanelVectors)
      store(out + v * kLanes, Plain ? x[v] : min(highest_, max(lowest_, x[v])));
  }

 private:
  const F32 lowest_, highest_;
};

template <bool Plain>
class BytePanels {
 public:
  using Stored = int8_t;
  CSI_INLINE explicit BytePanels(const Target& target)
      : steps_(splat<F32>(target.steps)),
        zero_(splat<F32>(target.zero)),
        lowest_(splat<PanelBytes>(target.lowest)),
        highest_(splat<PanelBytes>(target.highest)) {}
  CSI_INLINE BytePanels(const Output&, const Target& target) : BytePanels(target) {}

  CSI_INLINE void write(const F32* x, int8_t* out) const {
    I32 whole[kPanelVectors];
    CSI_EACH(v, kPanelVectors) whole[v] = truncate(Plain ? x[v] : x[v] * steps_ + zero_);
    store(out, min(max(narrow_panel(whole), lowest_), highest_));
  }

 private:
  const F32 steps_, zero_;
  const PanelBytes lowest_, highest_;
};

template <class Panels>
CSI_INLINE void write_panel(const Panels& panels, const float* values,
                            typename Panels::Stored* out) {
  F32 x[kPanelVectors];
  CSI_EACH(v, kPanelVectors) x[v] = load<F32>(values + v * kLanes);
  panels.write(x, out);
}

// A last panel overlaps the one before it or, where there is none, is copied in part.
template <class Panels>
CSI_INLINE void write_block(const Output& output, const Target& target, const Block block,
                            const float* values) {
  using Stored = typename Panels::Stored;
  const Panels panels(output, target);
  Stored* const data = static_cast<Stored*>(target.data) + block.channel;
  const int32_t* const offsets = target.offsets + block.first;
  const int last = block.channels - kPanel;
  for (int pixel = 0; pixel < block.pixels; ++pixel, values += block.pitch()) {
    Stored* out = data + offsets[pixel];
    if (last >= 0) {
      for (int c = 0; c < last; c += kPanel) write_panel(panels, values + c, out + c);
      write_panel(panels, values + last, out + last);
    } else {
      Stored whole[kPanel];
      write_panel(panels, values, whole);
      copy_few(whole, block.channels, out);
    }
  }
}

__attribute__((noinline)) inline void finish_block(const Output& output, const Block& block,
                                                   float* values) {
  const auto add = [](F32 a, F32 b) { return a + b; };
  if (output.addend.data) combine(output.addend, block, values, add);
  activate(output.activation, output.slope, values, block.size());
  if (output.gate.data) combine(output.gate, block, values, [](F32 a, F32 b) { return a * b; });
  if (output.bypass.data) combine(output.bypass, block, values, add);
  for (int index = 0; index < output.target_count; ++index) {
    const Target& target = output.targets[index];
    if (target.is_int8) {
      write_block<BytePanels<false>>(output, target, block, values);
    } else {
      write_block<FloatPanels<false>>(output, target, block, values);
    }
  }
}

// Features that are only rounded to int8, as most networks' are, need no floats on the way.
// False if there is more to do, or if 16 bits would be too coarse.
inline bool requantize_pixels(const Operand& source, const Output& output, int first, int stop) {
  const Target target = output.targets[0];
  const float multiplier = source.grid.scale * target.steps * (1 << 15);
  const int last = output.channels - kBytes;
  if (source.element != Element::kInt16 || output.addend.data ||
      output.activation != Activation::kClamp || output.target_count > 1 || !target.is_int8 ||
      last < 0 || multiplier < 128 || multiplier > (1 << 14)) {
    return false;
  }
  const I16 factor = splat<I16>(int16_t(multiplier + 0.5f)),
            zero = splat<I16>(int16_t(target.zero));
  const I8 lowest = splat<I8>(target.lowest), highest = splat<I8>(target.highest);
  for (int pixel = first; pixel < stop; ++pixel) {
    const int16_t* in = static_cast<const int16_t*>(source.data) + source.offsets[pixel];
    int8_t* out = static_cast<int8_t*>(target.data) + target.offsets[pixel];
    const auto half = [&](int c) { return multiply_q15(load<I16>(in + c), factor) + zero; };
    const auto round = [&](int c) {
      store(out + c, min(max(narrow(half(c), half(c + kBytes / 2)), lowest), highest));
    };
    for (int c = 0; c < last; c += kBytes) round(c);
    round(last);
  }
  return true;
}

inline void elementwise(const ElementwiseArgs& args, const Output& output, int first, int stop) {
  if (!args.second.data && requantize_pixels(args.first, output, first, stop)) return;
  alignas(kBytes) float values[kBlockValues];
  each_block_of(first, stop, output.channels, 1, [&](const Block& block) {
    read_block(args.first, block, values);
    if (!args.second.data) return finish_block(output, block, values);
    if (args.operation == Operation::kMultiply) {
      combine(args.second, block, values, [](F32 a, F32 b) { return a * b; });
    } else if (args.operation == Operation::kDivide) {
      combine(args.second, block, values, [](F32 a, F32 b) { return a / b; });
    } else {
      combine(args.second, block, values, [](F32 a, F32 b) { return max(a, b); });
    }
    finish_block(output, block, values);
  });
}

}  // namespace csi::CSI_ISA
