#include "gpu/drivers/vulkan/instance.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <mutex>
#include <string>

#include "base/fail.h"
#include "base/system.h"

namespace rondo::gpu::vulkan {
namespace {

constexpr const char* kValidationLayer = "VK_LAYER_KHRONOS_validation";
constexpr const char* kDebugExtension = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;

constexpr std::string_view kNoLoader =
    "the Vulkan loader is missing: install it (libvulkan1 on Debian and Ubuntu) and your GPU's driver";
constexpr std::string_view kNoDriver =
    "no Vulkan driver found a device: install your GPU's driver (mesa-vulkan-drivers for AMD and Intel; "
    "NVIDIA's has its own, which a container gets with NVIDIA_DRIVER_CAPABILITIES=all)";
constexpr std::string_view kNoValidation =
    "RONDO_VALIDATE is set, but the validation layer did not load: install it, or add its folders to "
    "VK_LAYER_PATH and LD_LIBRARY_PATH";

// The first error that has not been thrown yet.
struct Report {
  std::mutex mutex;
  std::string text;
  std::atomic<bool> pending = false;
};

Report& report() {
  static Report& lasting = *new Report;  // The layer may report while the process exits.
  return lasting;
}

VkBool32 VKAPI_CALL on_validation_error(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                                        VkDebugUtilsMessageTypeFlagsEXT /*types*/,
                                        const VkDebugUtilsMessengerCallbackDataEXT* data, void* /*user*/) {
  // Printed too, since no call may follow that could throw it.
  std::fprintf(stderr, "Vulkan validation: %s\n", data->pMessage);
  const std::scoped_lock lock(report().mutex);
  if (!report().pending.exchange(true)) report().text = data->pMessage;
  return VK_FALSE;
}

// The loader skips a layer whose library it cannot open, so ask the layer itself.
bool is_validated(VkPhysicalDevice device) {
  const auto tools = enumerate<VkPhysicalDeviceToolProperties>(
      [&](auto... list) { vkGetPhysicalDeviceToolProperties(device, list...); },
      {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_TOOL_PROPERTIES});
  return std::ranges::any_of(
      tools, [](const auto& tool) { return std::string_view(tool.layer) == kValidationLayer; });
}

struct Instance {
  VkInstance handle = VK_NULL_HANDLE;
  std::vector<VkPhysicalDevice> devices;
  std::string_view problem;
};

Instance create_instance() {
  if (volkInitialize() != VK_SUCCESS) return {.problem = kNoLoader};
  if (volkGetInstanceVersion() < VK_API_VERSION_1_2) {
    return {.problem = "the Vulkan loader is older than version 1.2: update it"};
  }

  const bool validate = environment("RONDO_VALIDATE").value_or("0") != "0";
  const VkApplicationInfo application = {
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Rondo", .apiVersion = VK_API_VERSION_1_3};
  const VkInstanceCreateInfo description = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                            .pApplicationInfo = &application,
                                            .enabledLayerCount = validate ? 1U : 0U,
                                            .ppEnabledLayerNames = &kValidationLayer,
                                            .enabledExtensionCount = validate ? 1U : 0U,
                                            .ppEnabledExtensionNames = &kDebugExtension};
  Instance made;
  const VkResult result = vkCreateInstance(&description, nullptr, &made.handle);
  if (result == VK_ERROR_LAYER_NOT_PRESENT) return {.problem = kNoValidation};
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER) return {.problem = kNoDriver};
  check(result, "start");
  volkLoadInstanceOnly(made.handle);

  made.devices =
      enumerate<VkPhysicalDevice>([&](auto... list) { vkEnumeratePhysicalDevices(made.handle, list...); });
  if (made.devices.empty()) return {.problem = kNoDriver};
  if (!validate) return made;

  if (vkGetPhysicalDeviceToolProperties == nullptr || !is_validated(made.devices.front())) {
    return {.problem = kNoValidation};
  }
  const VkDebugUtilsMessengerCreateInfoEXT listener = {
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
      .pfnUserCallback = on_validation_error};
  VkDebugUtilsMessengerEXT messenger = VK_NULL_HANDLE;
  check(vkCreateDebugUtilsMessengerEXT(made.handle, &listener, nullptr, &messenger), "listen to validation");
  return made;
}

const Instance& shared_instance() {
  static const Instance shared = create_instance();
  if (!shared.problem.empty()) fail("{}", shared.problem);
  return shared;
}

}  // namespace

VkInstance instance() { return shared_instance().handle; }

std::span<const VkPhysicalDevice> physical_devices() { return shared_instance().devices; }

void throw_validation_errors() {
  if (!report().pending) return;
  const std::scoped_lock lock(report().mutex);
  if (report().pending.exchange(false)) fail("Vulkan validation: {}", report().text);
}

}  // namespace rondo::gpu::vulkan
