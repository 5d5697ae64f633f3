#pragma once

#include <volk.h>

#include <cstdint>
#include <string_view>
#include <vector>

// Headers before 1.3.255 lack this extension. Its enumerations have the values of NVIDIA's earlier one.
#ifndef VK_KHR_cooperative_matrix
// NOLINTBEGIN(readability-identifier-naming, clang-analyzer-optin.core.EnumCastOutOfRange)
#define VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME "VK_KHR_cooperative_matrix"
constexpr auto VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR =
    VkStructureType(1000506000);
constexpr auto VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR = VkStructureType(1000506001);
constexpr auto VK_COMPONENT_TYPE_FLOAT16_KHR = VK_COMPONENT_TYPE_FLOAT16_NV;
constexpr auto VK_COMPONENT_TYPE_FLOAT32_KHR = VK_COMPONENT_TYPE_FLOAT32_NV;
constexpr auto VK_SCOPE_SUBGROUP_KHR = VK_SCOPE_SUBGROUP_NV;

struct VkPhysicalDeviceCooperativeMatrixFeaturesKHR {
  VkStructureType sType;
  void* pNext;
  VkBool32 cooperativeMatrix;
  VkBool32 cooperativeMatrixRobustBufferAccess;
};

struct VkCooperativeMatrixPropertiesKHR {
  VkStructureType sType;
  void* pNext;
  uint32_t MSize, NSize, KSize;
  VkComponentTypeNV AType, BType, CType, ResultType;
  VkBool32 saturatingAccumulation;
  VkScopeNV scope;
};

using PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR =
    VkResult(VKAPI_PTR*)(VkPhysicalDevice, uint32_t*, VkCooperativeMatrixPropertiesKHR*);
// NOLINTEND(readability-identifier-naming, clang-analyzer-optin.core.EnumCastOutOfRange)
#endif

#ifndef VK_KHR_shader_bfloat16
// NOLINTBEGIN(readability-identifier-naming, clang-analyzer-optin.core.EnumCastOutOfRange)
#define VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME "VK_KHR_shader_bfloat16"
constexpr auto VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES_KHR = VkStructureType(1000141000);
constexpr auto VK_COMPONENT_TYPE_BFLOAT16_KHR = decltype(VkCooperativeMatrixPropertiesKHR::AType)(1000141000);

struct VkPhysicalDeviceShaderBfloat16FeaturesKHR {
  VkStructureType sType;
  void* pNext;
  VkBool32 shaderBFloat16Type;
  VkBool32 shaderBFloat16DotProduct;
  VkBool32 shaderBFloat16CooperativeMatrix;
};
// NOLINTEND(readability-identifier-naming, clang-analyzer-optin.core.EnumCastOutOfRange)
#endif

namespace rondo::gpu::vulkan {

// Throws Error if `result` is one. `action` completes "cannot ...".
void check(VkResult result, std::string_view action);

// The list that `query(&count, items)` gives, in Vulkan's two calls.
template <typename Item, typename Query>
std::vector<Item> enumerate(Query query, const Item& blank = {}) {
  uint32_t count = 0;
  query(&count, nullptr);
  std::vector<Item> items(count, blank);
  if (count > 0) query(&count, items.data());
  items.resize(count);
  return items;
}

// Adds `extension` to the structures that follow `head`.
template <typename Head, typename Extension>
void chain(Head& head, Extension& extension) {
  extension.pNext = const_cast<void*>(static_cast<const void*>(head.pNext));
  head.pNext = &extension;
}

}  // namespace rondo::gpu::vulkan
