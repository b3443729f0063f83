// MotionNet's level, persistence and direction at one time scale (models/motion_frames.py is the
// reference).
#pragma once

#include "kernels/math.h"

namespace csi::CSI_ISA {

CSI_INLINE void hold_edges(float* row, int count, int before, int after) {
  const F32 first = splat<F32>(row[0]), last = splat<F32>(row[count - 1]);
  for (int i = 0; i < before; i += kLanes) store(row - i - kLanes, first);
  for (int i = 0; i < after; i += kLanes) store(row + count + i, last);
}

inline void find_turn(const HaarArgs args) {
  const int delay = max(args.lag / 2, 1);
  for (int band = 0; band < args.bands; ++band) {
    hold_edges(args.change + band * args.pitch, args.packets, delay, 0);
  }
  hold_edges(args.energy, args.packets, delay, 0);
  const int pairs = args.bands - args.partner;
  const ptrdiff_t above = args.partner * args.pitch;
  const float per_band = 1.0f / args.bands, per_pair = 1.0f / max(pairs, 1);
  for (int t = 0; t < args.packets; t += kLanes) {
    const float* change = args.change + t;
    F32 alike{}, rising{}, falling{};
    for (int band = 0; band < args.bands; ++band, change += args.pitch) {
      const F32 before = load<F32>(change - delay), now = load<F32>(change);
      alike += before * now;
      if (band >= pairs) continue;
      rising += before * load<F32>(change + above);
      falling += load<F32>(change + above - delay) * now;
    }
    const F32 weight = 1.0f / (load<F32>(args.energy + t) + load<F32>(args.energy + t - delay));
    store(args.persistence + t, alike * weight * per_band);
    store(args.direction + t, (rising - falling) * weight * per_pair);
  }
}

inline void haar_step(const HaarArgs& given) {
  const HaarArgs args = given;
  const int back = (args.lag + 1) / 2, ahead = args.lag / 2;
  for (int band = 0; band < args.bands; ++band) {
    hold_edges(args.smooth + band * args.pitch, args.packets, back, ahead + kLanes);
  }
  const float per_band = 1.0f / args.bands;
  for (int t = 0; t < args.packets; t += kLanes) {
    F32 squares{};
    for (ptrdiff_t at = t, stop = args.bands * args.pitch; at < stop; at += args.pitch) {
      const F32 earlier = load<F32>(args.smooth + at - back),
                later = load<F32>(args.smooth + at + ahead);
      const F32 change = later - earlier;
      if (args.direction) store(args.change + at, change);
      store(args.next_smooth + at, (later + earlier) * 0.5f);
      squares += change * change;
    }
    F32 energy[] = {squares * per_band + args.noise_floor};
    store(args.energy + t, energy[0]);
    if (!args.level) continue;
    log_distance<true>(energy, splat<I32>(kBitsOfOne));
    store(args.level + t, energy[0] * (0.69314718056f / kLogUnits));
  }
  if (args.direction) find_turn(args);
}

}  // namespace csi::CSI_ISA
