#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace rondo::sphere {

using Rgb = std::array<uint8_t, 3>;  // sRGB.

struct Colormap {
  std::string name;
  std::array<Rgb, 256> colors;  // From the lowest value to the highest.
};

// viridis, which is the default, then plasma, inferno, coolwarm, jet and grayscale.
const std::vector<Colormap>& colormaps();

// Throws Error, listing the names, if there is no such map.
const Colormap& find_colormap(std::string_view name);

}  // namespace rondo::sphere
