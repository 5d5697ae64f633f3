#pragma once

#include <cstdint>
#include <string>

// What Hugging Face's environment variables and files choose.
namespace rondo::io::hub_settings {

std::string cache_folder();
// Without a final slash.
std::string endpoint();
// "" if there is none.
std::string token();
bool offline();
int64_t stall_seconds();

}  // namespace rondo::io::hub_settings
