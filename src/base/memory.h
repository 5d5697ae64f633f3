#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

namespace rondo {

// The bytes this process can still fill without swapping or passing its control groups' limit.
// `root` stands for "/" in tests.
int64_t available_host_memory(const std::string& root = "");

// Zeroed, page-aligned memory, which takes no room until it is touched. From 2 MiB up, it is aligned to huge
// pages and asks for them.
class Pages {
 public:
  Pages() = default;
  // Throws Error if the system refuses.
  explicit Pages(int64_t size);
  Pages(Pages&& other) noexcept { *this = std::move(other); }
  Pages& operator=(Pages&& other) noexcept;
  ~Pages();

  std::byte* data() const { return data_; }
  int64_t size() const { return size_; }

 private:
  std::byte* data_ = nullptr;
  int64_t size_ = 0;
};

}  // namespace rondo
