#pragma once

#include <array>
#include <string_view>

#include "rondo/device.h"

namespace rondo::cli {

inline std::string_view kind_name(DeviceKind kind) {
  constexpr std::array<std::string_view, 4> kNames = {"discrete", "integrated", "cpu", "software"};
  return kNames.at(static_cast<size_t>(kind));
}

}  // namespace rondo::cli
