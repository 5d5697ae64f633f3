#include "runtime/device_choice.h"

#include <algorithm>

#include "base/fail.h"
#include "base/strings.h"
#include "gpu/drivers.h"

namespace rondo {
namespace {

std::string_view api_of(std::string_view id) { return id.substr(0, id.find(':')); }

}  // namespace

std::vector<std::string> device_types() {
  std::vector<std::string> types = {"cpu"};
  for (const gpu::DriverApi& api : gpu::kDriverApis) types.emplace_back(api.name);
  return types;
}

std::string device_forms() {
  std::string forms = "auto, cpu";
  for (const gpu::DriverApi& api : gpu::kDriverApis)
    forms += fmt::format("{}{}[:N]", &api == &gpu::kDriverApis.back() ? " or " : ", ", api.name);
  return forms;
}

const DeviceInfo& choose_device(std::string_view id, std::span<const DeviceInfo> devices) {
  const std::string_view api = api_of(id);
  if (id.find(',') != std::string_view::npos)
    fail("'{}' is a list of devices, but only a decoder language model can use several", id);
  if (id != "auto" && id != "cpu" && std::ranges::count(gpu::kDriverApis, api, &gpu::DriverApi::name) == 0)
    fail("unknown device '{}'; use {}", id, device_forms());

  const DeviceInfo* best = nullptr;
  const DeviceInfo* unusable = nullptr;
  std::string known;
  for (const DeviceInfo& device : devices) {
    known += (known.empty() ? "" : ", ") + device.id;
    const bool matches = id == "auto" ? device.kind != DeviceKind::Software
                                      : id == device.id || id == api_of(device.id) || api == device.id;
    if (!matches) continue;
    if (!device.problem.empty()) {
      unusable = unusable == nullptr ? &device : unusable;
    } else if (best == nullptr || device.kind < best->kind) {
      best = &device;
    }
  }
  if (best != nullptr) return *best;
  if (unusable != nullptr) fail("device '{}' cannot be used: {}", unusable->id, unusable->problem);
  fail("there is no device '{}'; this machine has {}", id, known);
}

std::vector<Device> open_devices(std::string_view list) {
  std::vector<Device> devices;
  for (const std::string_view id : split_list(list, ',')) devices.push_back(Device::open(trim(id)));
  return devices;
}

}  // namespace rondo
