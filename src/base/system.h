#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rondo {

// The value of an environment variable. An empty one counts as unset.
std::optional<std::string> environment(const char* name);

// What the kernel reports in a file under /proc or /sys, or "" where it reports nothing.
std::string read_kernel_file(const std::string& path);

// The number at the start of `text`, after any blanks.
std::optional<int64_t> leading_integer(std::string_view text);

// The folders whose limits bind this process for `controller` ("cpu", "memory"): its control group and
// those above it, in either version of the interface. `root` stands for "/" in tests.
std::vector<std::string> cgroup_folders(std::string_view controller, const std::string& root = "");

// Physical cores in this process's affinity mask, capped by its control groups' quota.
int usable_cores(const std::string& root = "");

}  // namespace rondo
