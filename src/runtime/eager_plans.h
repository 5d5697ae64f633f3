#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "plan/backend.h"
#include "runtime/outline.h"

namespace rondo {

class Runtime;

// Runs pending work. A loop of eager code gives the same graph on each turn, so plans are kept by their
// graph's outline, and their recordings by the addresses that they ran on. Neither keeps a tensor's memory
// alive.
//
// What differs from turn to turn is copied to where the recording expects it: a window that slides along its
// memory, or a small tensor that is somewhere else each time.
class EagerPlans {
 public:
  static constexpr size_t kMostPlans = 64;

  explicit EagerPlans(Runtime& runtime) : runtime_(runtime) {}

  void run(std::span<const planner::Output> outputs);

  // Gives back all the device memory that it holds.
  void release_memory();

  // How many plans and recordings it has made.
  int64_t plans_made() const { return plans_made_; }
  int64_t recordings_made() const { return recordings_made_; }

 private:
  struct Recorded {
    std::vector<uint64_t> addresses;  // Of the plan's operands, and then its arenas.
    std::shared_ptr<Executable> executable;
  };

  // One of the plan's buffers that is no temporary.
  struct Place {
    size_t buffer = 0;
    size_t operand = 0;             // Among the outline's operands, and then its windows.
    std::shared_ptr<Buffer> fixed;  // What the plan uses in its place, if it keeps moving.
  };

  struct Entry {
    std::vector<int64_t> words;
    std::vector<std::shared_ptr<const graph::Call>> calls;
    std::vector<int64_t> starts;  // Of each window, or kSlides.
    std::shared_ptr<const Plan> plan;
    std::vector<Place> places;
    std::list<Recorded> recordings;  // The most recently used first.
    int64_t revision = 0;            // The back end's, when they were made.
    bool repeated = false;
  };

  using Memories = std::vector<std::shared_ptr<graph::Memory>>;
  using Buffers = std::vector<std::shared_ptr<Buffer>>;

  static constexpr int64_t kSlides = -1;

  Entry& find();
  Memories copy_windows(Entry& entry);
  void make_plan(Entry& entry, std::span<const planner::Output> outputs, const Memories& windows);
  Outline::Operand operand_of(const Place& place, const Memories& windows) const;
  Buffers arenas_for(const Plan& plan, bool keep);
  Buffers buffers_for(const Entry& entry, const Memories& windows) const;
  std::vector<uint64_t> addresses_for(const Entry& entry, const Memories& windows,
                                      const Buffers& arenas) const;
  std::shared_ptr<Executable> recording_for(Entry& entry, const Memories& windows, const Buffers& arenas);
  void fix_moving_operands(Entry& entry, const Memories& windows, const std::vector<uint64_t>& addresses);

  Runtime& runtime_;
  Outline outline_;
  std::list<Entry> entries_;  // The most recently used first.
  Buffers arenas_;            // For plans that have run more than once.
  std::vector<int64_t> arena_bytes_;
  int64_t plans_made_ = 0;
  int64_t recordings_made_ = 0;
};

}  // namespace rondo
