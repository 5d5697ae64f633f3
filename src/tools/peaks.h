#pragma once

#include <optional>
#include <string_view>

#include "rondo/program.h"

namespace rondo::tools {

struct Peak {
  double rate = 0;          // Bytes or operations a second, or 0 if that is unknown.
  std::string_view source;  // "given", "hardware" or "measured".
};

struct Peaks {
  Peak bandwidth, arithmetic;
};

// For each rate: the one given unless it is 0, else the driver's, else on a GPU what a large product reaches.
Peaks find_peaks(double bytes_per_second, double flops_per_second);

struct PeakShare {
  double fraction = 0;
  std::string_view bound;  // "bandwidth" or "arithmetic": the one that needs more time at its peak.
};

// Nothing if no peak is known, or the step was too short for the device's clock.
std::optional<PeakShare> share_of_peak(const StepTime& step, const Peaks& peaks);

}  // namespace rondo::tools
