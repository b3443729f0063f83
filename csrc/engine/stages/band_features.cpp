// Raw samples to (receivers, bands, packets): the mean log amplitude of neighbouring subcarriers,
// with the gain removed. With `phase_steps`, as many planes again hold the means of those; with
// `partners`, twice as many hold the means of the antenna ratios' two parts.
// With `profile.count`, it also leaves each receiver's profile for the site_vote stage.
// With `remembers`, packets that the last window held are not computed again.
#include <numeric>

#include "engine/input.h"
#include "engine/packet_memory.h"

namespace csi {
namespace {

struct Bands {
  Bands(const StageSpec& spec, const std::string& prefix, int kept)
      : first(spec.integer(prefix + "first", 0)),
        width(spec.integer(prefix + "width")),
        count(spec.integer(prefix + "count")) {
    require(first + double(width) * count <= kept, "the bands do not fit");
  }

  const int first, width, count;
};

// Two rows of narrow bands: the static channel, and the log of how far it swings.
class Profile {
 public:
  Profile(const StageSpec& spec, Pipeline& pipeline, int kept)
      : bands_(spec, "profile.", kept),
        receivers_(spec.integer("profile.receivers", 1, pipeline.window.planes)),
        stride_(spec.integer("profile.stride")),
        least_swing_(spec.scale("profile.least_swing")),
        packets_(divide_up(pipeline.window.rows, stride_)),
        pitch_(round_up(kept, kPanel)),
        work_(pipeline.arena.reserve_each(receivers_, 2.0 * pitch_ * sizeof(float))),
        output_(Tensor::reserve_features(pipeline.arena, {receivers_, 2, bands_.count, 1},
                                         Element::kFloat, 0)) {
    pipeline.profile = output_;
  }

  bool run(const Call& call, const AmplitudeExtractor& extractor, int receiver,
           void* scratch) const {
    if (receiver >= receivers_) return true;  // given features have planes of phase too
    Packets packets = call.window.receiver(receiver);
    packets.rows = packets_, packets.row_bytes *= stride_;
    float *const means = call.at<float>(work_[receiver]), *const swings = means + pitch_;
    if (!extractor.moments(packets, means, swings, scratch)) return false;
    for (int band = 0; band < bands_.count; ++band) {
      const auto mean = [&](const float* row) {
        const float* first = row + bands_.first + band * bands_.width;
        return std::accumulate(first, first + bands_.width, 0.0f) / bands_.width;
      };
      output_.at<float>(call.arena, 0, receiver)[band] = mean(means);
      output_.at<float>(call.arena, 1, receiver)[band] = std::log(mean(swings) + least_swing_);
    }
    return true;
  }

 private:
  const Bands bands_;
  const int receivers_, stride_;
  const float least_swing_;
  const int packets_, pitch_;
  const std::vector<size_t> work_;
  const Tensor output_;
};

class BandFeatures : public Stage {
 public:
  BandFeatures(const StageSpec& spec, Pipeline& pipeline)
      : Stage(pipeline),
        extractor_(open_input(spec, pipeline, read_scaling(spec))),
        bands_(spec, "", extractor_.kept()),
        receivers_(pipeline.window.planes),
        phase_steps_(spec.integer("phase_steps", 0, 1)),
        scratch_(pipeline.arena.reserve_each(pipeline.threads, extractor_.block_scratch_bytes())) {
    const int packets = pipeline.window.rows;
    if (spec.arrays.count("partners")) {
      require(!phase_steps_, "antenna ratios take the place of phase steps");
      for (const float partner : spec.floats("partners", {receivers_})) {
        require(partner >= 0 && partner < receivers_, "a partner is out of range");
        partners_.push_back(partner);
      }
      ratios_ = pipeline.arena.reserve_each(pipeline.threads,
                                            2.0 * packets * extractor_.kept() * sizeof(float));
    }
    if (spec.numbers.count("profile.count")) profile_.emplace(spec, pipeline, extractor_.kept());
    const int planes = receivers_ * (partners_.empty() ? 1 + phase_steps_ : 3);
    pipeline.current = output_ = Tensor::reserve_features(
        pipeline.arena, {planes, bands_.count, packets, 1}, Element::kFloat, kBlock);
    Tensor of_single_packets = output_;  // antenna ratios are normalised over the window
    of_single_packets.planes = receivers_ * (1 + phase_steps_);
    if (spec.numbers.count("remembers")) memory_.emplace(pipeline, of_single_packets);
  }

  void run(Call& call) const override {
    if (!memory_) return write(call, call.window, true);
    memory_->run(call, [&](const Window& packets) { write(call, packets, false); });
    call.team.share(receivers_, [&](int part, int first, int stop) {
      for (int plane = first; plane < stop; ++plane) {
        if (!write_wholes(call, plane, part)) call.invalid_samples = true;
      }
    });
  }

 private:
  static constexpr int kBlock = kWidestVector / sizeof(float);  // packets that are written together

  void write(Call& call, const Window& window, bool with_wholes) const {
    const int blocks = divide_up(window.first_receiver.rows, kBlock);
    call.team.share(receivers_ * blocks, [&](int part, int first, int stop) {
      char* const scratch = call.at<char>(scratch_[part]);
      for (int plane = first / blocks; plane * blocks < stop; ++plane) {
        const int start = std::max(first - plane * blocks, 0) * kBlock;
        Packets packets = window.receiver(plane);
        packets.data += start * packets.row_bytes;
        packets.rows = std::min((stop - plane * blocks) * kBlock, packets.rows) - start;
        BandArgs bands = bands_of(call, plane);
        bands.out += start;
        if (phase_steps_) bands.steps = bands_of(call, receivers_ + plane).out + start;
        bool valid = extractor_.band_means(packets, bands, scratch);
        // Work that needs all of a receiver's packets is done by the thread that has its first
        // packet.
        if (!start && with_wholes) valid &= write_wholes(call, plane, part);
        if (!valid) call.invalid_samples = true;
      }
    });
  }

  bool write_wholes(const Call& call, int receiver, int part) const {
    char* const scratch = call.at<char>(scratch_[part]);
    return (!profile_ || profile_->run(call, extractor_, receiver, scratch)) &&
           (partners_.empty() || write_ratios(call, receiver, part));
  }

  BandArgs bands_of(const Call& call, int plane) const {
    float* const out = output_.at<float>(call.arena, 0, plane);
    return {{}, bands_.first, bands_.width, bands_.count, out, nullptr, output_.row_pitch};
  }

  bool write_ratios(const Call& call, int receiver, int part) const {
    char* const scratch = call.at<char>(scratch_[part]);
    float* const balance = call.at<float>(ratios_[part]);
    float* const turn = balance + ptrdiff_t{output_.columns} * extractor_.kept();
    if (!extractor_.antenna_ratios(call.window.receiver(receiver),
                                   call.window.receiver(partners_[receiver]), balance, turn,
                                   scratch)) {
      return false;
    }
    const int packets = output_.columns;
    extractor_.plain_band_means(balance, packets, bands_of(call, receivers_ + receiver), scratch);
    extractor_.plain_band_means(turn, packets, bands_of(call, 2 * receivers_ + receiver), scratch);
    return true;
  }

  const AmplitudeExtractor extractor_;
  const Bands bands_;
  const int receivers_, phase_steps_;
  const std::vector<size_t> scratch_;
  std::vector<int> partners_;
  std::vector<size_t> ratios_;
  std::optional<Profile> profile_;
  std::optional<PacketMemory> memory_;
};

}  // namespace

std::unique_ptr<Stage> make_band_features(const StageSpec& spec, Pipeline& pipeline) {
  return std::make_unique<BandFeatures>(spec, pipeline);
}

}  // namespace csi
