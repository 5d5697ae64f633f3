#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rondo/device.h"

namespace rondo {

// "cpu", and each driver's name. No driver is loaded.
std::vector<std::string> device_types();
// For people: "auto, cpu, cuda[:N] or vulkan[:N]".
std::string device_forms();

// The device that an id in one of those forms names among `devices`. Throws if none is usable. Without a
// number, the kind decides, and then the order of the list: integrated and software devices report the host's
// memory as their own, so its size says nothing.
const DeviceInfo& choose_device(std::string_view id, std::span<const DeviceInfo> devices);

// Opens each device of a list such as "cuda:0,cuda:1,cpu".
std::vector<Device> open_devices(std::string_view list);
// All that RONDO_DEVICE lists, if the default device is its first; otherwise that one alone.
std::vector<Device> default_devices();

}  // namespace rondo
