#pragma once

#include <string>
#include <string_view>

namespace rondo::test {

inline std::string repeated(std::string_view text, size_t times) {
  std::string all;
  for (size_t i = 0; i < times; ++i) all += text;
  return all;
}

}  // namespace rondo::test
