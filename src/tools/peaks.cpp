#include "tools/peaks.h"

#include <algorithm>

#include "tools/cases.h"

namespace rondo::tools {
namespace {

constexpr double kPeakSeconds = 0.2;

Peak find_peak(double given, double reported, const char* case_name, int64_t Case::*amount) {
  if (given > 0) return {given, "given"};
  if (reported > 0) return {reported, "hardware"};
  const Device device = Device::get_default();
  if (gpu_backend(device) == nullptr) return {};
  const Case timed = make_case(case_name, limits_for(device));
  return {static_cast<double>(timed.*amount) / time_link(timed, kPeakSeconds), "measured"};
}

}  // namespace

Peaks find_peaks(double bytes_per_second, double flops_per_second) {
  const DeviceInfo info = Device::get_default().info();
  const bool tiny = info.kind == DeviceKind::Software;
  return {find_peak(bytes_per_second, info.peak_bytes_per_second,
                    tiny ? "product:q8_0:1:256:256" : "product:q8_0:1:30720:4096", &Case::bytes),
          find_peak(flops_per_second, info.peak_flops_per_second,
                    tiny ? "product:f16:64:64:64" : "product:f16:4096:4096:4096", &Case::flops)};
}

std::optional<PeakShare> share_of_peak(const StepTime& step, const Peaks& peaks) {
  if (step.seconds <= 0 || (peaks.bandwidth.rate == 0 && peaks.arithmetic.rate == 0)) return std::nullopt;
  const auto seconds_at = [](const Peak& peak, int64_t amount) {
    return peak.rate > 0 ? static_cast<double>(amount) / peak.rate : -1;
  };
  const double moving = seconds_at(peaks.bandwidth, step.bytes);
  const double computing = seconds_at(peaks.arithmetic, step.flops);
  return PeakShare{std::max(moving, computing) / step.seconds,
                   moving >= computing ? "bandwidth" : "arithmetic"};
}

}  // namespace rondo::tools
