#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/system.h"

namespace rondo::test {

// Sets an environment variable for as long as it lives.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name), before_(environment(name)) {
    setenv(name, value.c_str(), 1);
  }
  ~ScopedVariable() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> before_;
};

// An empty folder, which is the cache directory for as long as it lives.
class ScratchCache {
 public:
  ~ScratchCache() { std::filesystem::remove_all(path_); }

  const std::string& path() const { return path_; }

  std::vector<std::string> files() const {
    std::vector<std::string> paths;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(path_)) {
      if (entry.is_regular_file()) paths.push_back(entry.path());
    }
    return paths;
  }

 private:
  static std::string create() {
    std::string pattern = testing::TempDir() + "rondo-cache-XXXXXX";
    return mkdtemp(pattern.data());
  }

  std::string path_ = create();
  ScopedVariable variable_{"RONDO_CACHE_DIR", path_};
};

}  // namespace rondo::test
