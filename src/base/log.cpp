#include "base/log.h"

#include <cstdlib>

namespace rondo {

bool debugging(Debug level) {
  static const long chosen = [] {
    const char* text = std::getenv("RONDO_DEBUG");
    return text != nullptr ? std::strtol(text, nullptr, 10) : 0;
  }();
  return static_cast<long>(level) <= chosen;
}

}  // namespace rondo
