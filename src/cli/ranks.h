#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <span>
#include <vector>

#include "nn/distributed/world.h"

// A command under `mpirun`, in which rank 0 speaks for all. Every rank makes these calls in the same order.
// Without `mpirun` they cost nothing.
namespace rondo::cli {

// Ends a rank other than 0 after a failure that rank 0 reports. It must exit with 0, or `mpirun` could kill
// rank 0 before that.
class ReportedElsewhere : public std::exception {};

// If `work` throws on any rank, rank 0 throws Error with the first such message, and the rest
// ReportedElsewhere.
void on_all_ranks(const std::function<void()>& work);

// Every rank's value, on every rank.
template <typename T>
std::vector<T> share_with_ranks(const T& own) {
  std::vector<T> all(distributed::world_size(), own);
  if (all.size() > 1)
    distributed::run_collective({distributed::Collective::Kind::AllGather},
                                std::as_writable_bytes(std::span(all)));
  return all;
}

// Every rank's values in turn, on rank 0. The others get none.
template <typename T>
std::vector<T> join_on_first_rank(std::vector<T> own) {
  const std::vector<size_t> sizes = share_with_ranks(own.size());
  for (int source = 1; source < std::ssize(sizes); ++source) {
    std::vector<T> part = source == distributed::rank() ? own : std::vector<T>(sizes[source]);
    distributed::run_collective({.kind = distributed::Collective::Kind::Broadcast, .argument = source},
                                std::as_writable_bytes(std::span(part)));
    if (distributed::rank() == 0) own.insert(own.end(), part.begin(), part.end());
  }
  if (distributed::rank() != 0) own.clear();
  return own;
}

}  // namespace rondo::cli
