#include "base/system.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <set>
#include <sstream>
#include <thread>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/files.h"

namespace rondo {
namespace {

int64_t physical_cores(const std::string& root) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return std::thread::hardware_concurrency();
  std::set<int64_t> cores;  // Each by its first hardware thread.
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const auto siblings =
        fmt::format("{}/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", root, cpu);
    cores.insert(leading_integer(read_kernel_file(siblings)).value_or(cpu));
  }
  return std::ssize(cores);
}

std::optional<int64_t> quota_in_cores(const std::string& folder) {
  // Version 2 has "QUOTA PERIOD" in one file. No limit is "max" there, and -1 in version 1.
  std::string limit = read_kernel_file(folder + "/cpu.max");
  if (limit.empty()) {
    limit = read_kernel_file(folder + "/cpu.cfs_quota_us") + " " +
            read_kernel_file(folder + "/cpu.cfs_period_us");
  }
  const int64_t quota = leading_integer(limit).value_or(0);
  const int64_t period = leading_integer(limit.substr(limit.find(' ') + 1)).value_or(0);
  if (quota <= 0 || period <= 0) return std::nullopt;
  return ceil_div(quota, period);
}

}  // namespace

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::string read_kernel_file(const std::string& path) {
  return access(path.c_str(), R_OK) == 0 ? read_file(path) : "";
}

std::optional<int64_t> leading_integer(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  int64_t value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc{}) return std::nullopt;
  return value;
}

std::vector<std::string> cgroup_folders(std::string_view controller, const std::string& root) {
  std::vector<std::string> folders;
  std::istringstream lines(read_kernel_file(root + "/proc/self/cgroup"));
  // Each line is "ID:CONTROLLER,...:GROUP", with no controllers in version 2.
  for (std::string id, controllers, group;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, group);) {
    std::string mount = root + "/sys/fs/cgroup";
    if (!controllers.empty()) {
      if (fmt::format(",{},", controllers).find(fmt::format(",{},", controller)) == std::string::npos)
        continue;
      mount += fmt::format("/{}", controller);
    }
    for (; group.size() > 1 && group[0] == '/'; group.resize(group.rfind('/')))
      folders.push_back(mount + group);
    folders.push_back(mount);
  }
  return folders;
}

int usable_cores(const std::string& root) {
  int64_t cores = physical_cores(root);
  for (const std::string& folder : cgroup_folders("cpu", root)) {
    cores = std::min(cores, quota_in_cores(folder).value_or(cores));
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

}  // namespace rondo
