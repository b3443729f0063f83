// What the seeded fuzzers share. Each is run as: NAME [inputs per parser] [seed]
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

#include "formats/bytes.h"

namespace csi::fuzzing {

using Input = std::string;

inline std::mt19937_64 generator;
inline size_t below(size_t limit) { return generator() % limit; }

inline void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n", what);
  std::abort();
}

// A copy of exactly the right size, so that reading one byte too far is caught.
struct Exact {
  explicit Exact(std::string_view input) : copy(input.begin(), input.end()) {}
  formats::Bytes bytes() const {
    return {reinterpret_cast<const uint8_t*>(copy.data()), copy.size()};
  }
  std::string_view text() const { return {copy.data(), copy.size()}; }
  std::vector<char> copy;
};

inline Input number(uint64_t value, size_t size, bool big = false) {
  Input bytes(reinterpret_cast<const char*>(&value), size);
  if (big) std::reverse(bytes.begin(), bytes.end());
  return bytes;
}

inline Input noise(size_t size) {
  static const Input pool = [] {
    Input bytes(4096, 0);
    for (char& byte : bytes) byte = static_cast<char>(generator());
    return bytes;
  }();
  return pool.substr(below(pool.size() - size), size);
}

template <typename T>
T one_of(std::initializer_list<T> choices) {
  return choices.begin()[below(choices.size())];
}

// One of Nexmon's datagrams.
inline Input payload() {
  const size_t width = one_of<size_t>({64, 64, 64, 128, 255, 256});
  const size_t extra = one_of<size_t>({18, 18, 18, 14, 44, 70, 146});
  Input bytes = below(4) ? noise(extra + 4 * width) : Input(extra + 4 * width, 0);
  bytes.replace(0, 4, number(one_of({0x11111111, 0x08c01111}), 4));
  bytes.replace(extra == 44 ? 42 : 16, 2, number(one_of({1, 3, 101, 105, 106, 0xdead}), 2));
  return bytes;
}

inline void mutate(Input& input) {
  static const Input alphabet = "0123456789+-.,;eEij()[]\" \t\n";
  for (size_t changes = below(4); changes > 0 && !input.empty(); --changes) {
    // Headers sit at the front.
    const size_t at = below(below(2) ? input.size() : std::min<size_t>(input.size(), 128));
    const size_t size = one_of<size_t>({1, 2, 4});
    const auto edge = one_of<uint64_t>({0, 1, 4, 8, 12, 0x7f, 0x80, 0xffff, 1 << 18, 1 << 24,
                                        0x7fffffff, 0xfffffffc, 0xffffffff, input.size() - at});
    switch (below(7)) {
      case 0:
        input[at] = static_cast<char>(input[at] ^ 1 << below(8));
        break;
      case 1:
        input[at] = alphabet[below(alphabet.size())];
        break;
      case 2:
        input.resize(at);
        break;
      case 3:
        input.erase(at, 1 + below(8));
        break;
      case 4:
        input.insert(at, input.substr(below(input.size()), 1 + below(32)));
        break;
      default:
        input.replace(at / size * size, size, number(edge, size, below(2)));
    }
  }
}

inline Input mutated(Input input) {
  mutate(input);
  return input;
}

inline void fuzz(const char* name, size_t inputs, bool (*attempt)()) {
  size_t accepted = 0;
  for (size_t i = 0; i < inputs; ++i) accepted += attempt();
  std::printf("%-12s %zu inputs, %zu gave data\n", name, inputs, accepted);
  require(inputs < 1000 || (accepted > 0 && accepted < inputs), "both outcomes are reached");
}

// Returns the number of inputs that the command line asks for.
inline size_t start(int count, char** arguments) {
  generator.seed(count > 2 ? std::strtoull(arguments[2], nullptr, 10) : 0);
  return count > 1 ? std::strtoull(arguments[1], nullptr, 10) : 20'000;
}

}  // namespace csi::fuzzing
