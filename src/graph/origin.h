#pragma once

// The line of a user's file that a node comes from. It is no part of the node's meaning, and only shows in a
// plan's description.
namespace rondo::graph {

struct Node;

// While one lives, the nodes that this thread makes come from this line. 0 stands for none.
class FromLine {
 public:
  explicit FromLine(int line);
  ~FromLine();
  FromLine(const FromLine&) = delete;
  FromLine& operator=(const FromLine&) = delete;

 private:
  int outer_;
};

int line_of(const Node& node);

}  // namespace rondo::graph
