#pragma once

#include <cstdint>
#include <functional>

namespace rondo {

// The number of threads that parallel work uses: by default, the physical cores this process may run on.
int thread_count();
void set_thread_count(int threads);

// Calls body(i) for each i below `count`, on up to thread_count() threads, and rethrows the first exception.
// For coarse work such as loading and compiling. It may be called from several threads, and from its own
// body.
void parallel_for(int64_t count, const std::function<void(int64_t)>& body);

}  // namespace rondo
