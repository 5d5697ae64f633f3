#include "rondo/device.h"

#include <cstdlib>
#include <map>
#include <mutex>
#include <optional>

#include "base/log.h"
#include "base/system.h"
#include "cpu/backend.h"
#include "gpu/backend.h"
#include "gpu/drivers/vulkan.h"
#include "runtime/device_choice.h"
#include "runtime/runtime.h"

namespace rondo {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, Device, std::less<>> devices;  // By id, and by each name that they were opened under.
  std::optional<Device> default_device;
};

// Never destroyed: a driver's own exit handlers may have run by then.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

// Queued work must not run on while the process takes itself apart.
void finish_queued_work() {
  for (const auto& [id, device] : registry().devices) {
    try {
      device.backend().synchronize();
    } catch (const std::exception& error) {
      debug(Debug::Devices, "device {} failed at exit: {}", id, error.what());
    }
  }
}

std::shared_ptr<Backend> open_backend(const DeviceInfo& info) {
  if (info.id == "cpu") return cpu::make_backend();
  return gpu::make_backend(gpu::open_vulkan(std::stoi(info.id.substr(info.id.find(':') + 1))));
}

}  // namespace

std::vector<DeviceInfo> list_devices() {
  std::vector<DeviceInfo> devices = gpu::vulkan_devices();
  devices.insert(devices.begin(), cpu::device_info());
  return devices;
}

Device Device::open(std::string_view id) {
  const std::scoped_lock lock(registry().mutex);
  auto& devices = registry().devices;
  if (const auto found = devices.find(id); found != devices.end()) return found->second;

  const bool needs_vulkan = id == "auto" || id.starts_with("vulkan");
  const std::vector<DeviceInfo> candidates = needs_vulkan ? list_devices() : std::vector{cpu::device_info()};
  for (const DeviceInfo& info : candidates)
    debug(Debug::Devices, "found {}: {} {}", info.id, info.name, info.problem);
  const DeviceInfo& chosen = choose_device(id, candidates);
  debug(Debug::Devices, "'{}' is {}", id, chosen.id);
  if (!devices.contains(chosen.id)) {
    devices.emplace(chosen.id, Device(open_backend(chosen)));
    std::atexit(finish_queued_work);  // After the driver's handlers, so that it runs before them.
  }
  return devices.emplace(id, devices.at(chosen.id)).first->second;
}

Device Device::get_default() {
  {
    const std::scoped_lock lock(registry().mutex);
    if (const std::optional<Device>& device = registry().default_device) return *device;
  }
  return open(environment("RONDO_DEVICE").value_or("auto"));
}

void Device::set_default(const Device& device) {
  const std::scoped_lock lock(registry().mutex);
  registry().default_device = device;
}

}  // namespace rondo
