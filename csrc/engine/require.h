// Checks on what comes from a model file or a caller. Python sees the failure as an InputError.
#pragma once

#include <stdexcept>
#include <string>

namespace csi {

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

inline void require(bool condition, const std::string& message) {
  require(condition, message.c_str());
}

}  // namespace csi
