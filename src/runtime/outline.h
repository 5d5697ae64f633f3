#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

#include "graph/node.h"
#include "plan/planner.h"

namespace rondo {

// A graph, taken apart into what its plan depends on and the memory that it runs on. One outline is read from
// many graphs in turn, to reuse its tables.
class Outline {
 public:
  // A small part of a memory that a node reads, such as a batch sliced from a data set. Where it starts is
  // left out of `words`.
  struct Window {
    const graph::Node* source = nullptr;
    int64_t start = 0;
    int64_t count = 0;
  };

  struct Operand {
    graph::Memory* memory = nullptr;
    bool read = false;
    bool written = false;
  };

  // What it gives is valid while the graph lives.
  void read(std::span<const planner::Output> outputs);

  // Two graphs have the same plan if these are equal, with their calls and the starts of their windows.
  const std::vector<int64_t>& words() const { return words_; }
  const std::vector<const graph::Node*>& calls() const { return calls_; }
  const std::vector<Window>& windows() const { return windows_; }
  const std::vector<Operand>& operands() const { return operands_; }

  // The outputs, with each window that has memory here read from that instead.
  std::vector<planner::Output> reading_from(
      std::span<const planner::Output> outputs,
      std::span<const std::shared_ptr<graph::Memory>> window_memories) const;

 private:
  // Numbers for addresses, by open addressing.
  class Numbers {
   public:
    void clear();
    // -1 until it is set. The reference lasts until the next call.
    int& operator[](const void* address);

   private:
    struct Cell {
      const void* address = nullptr;
      int number = -1;
    };

    std::vector<Cell> cells_ = std::vector<Cell>(64);
    size_t used_ = 0;
  };

  struct Reader {
    const graph::Node* node;
    size_t input;
    size_t window;
  };

  int visit(const graph::Node* root);
  void add(const graph::Node& node);
  void add_view(const graph::Node& node, size_t viewed_input);
  void add_shape(const Shape& shape);
  Operand& add_memory(graph::Memory& memory);

  std::vector<int64_t> words_;
  std::vector<const graph::Node*> calls_;
  std::vector<Window> windows_;
  std::vector<Reader> readers_;
  std::vector<Operand> operands_;
  std::map<std::tuple<const graph::Memory*, int64_t, int64_t>, size_t> window_numbers_;
  Numbers numbers_;  // Of nodes, and of memories.
  int node_count_ = 0;
  std::vector<std::pair<const graph::Node*, size_t>> path_;
};

}  // namespace rondo
