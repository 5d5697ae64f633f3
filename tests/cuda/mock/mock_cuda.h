#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rondo::test {

// A stand-in for NVIDIA's driver, with one device whose memory is the host's. It runs no kernels, and makes a
// queued copy only when someone waits for it. Calls fail without a current context, as the real ones do.
struct MockCuda {
  struct Launch {
    std::string function;
    unsigned workgroups = 0;
    unsigned threads = 0;
    unsigned shared_bytes = 0;
    uint32_t first_argument = 0;
    std::string edge;  // From the node before: "none", "full" or "programmatic".
  };

  int version = 13000;
  int devices = 1;
  int architecture = 90;
  int64_t memory_bytes = int64_t{4} << 30;
  bool faulted = false;

  std::vector<Launch> launches;
  int64_t allocated_bytes = 0;
  int live_objects = 0;
  int destroyed_while_queued = 0;
};

MockCuda& mock_cuda();

}  // namespace rondo::test
