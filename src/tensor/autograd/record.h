#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/view.h"
#include "rondo/autograd.h"
#include "runtime/storage.h"

// The tape. Records point only at older records, and at storage but never at tensors, so they form no cycle.
namespace rondo::autograd {

struct Deferred;
struct Record;

// One result of a record.
struct Edge {
  std::shared_ptr<Record> record;
  uint32_t output = 0;

  explicit operator bool() const { return record != nullptr; }
};

// A tensor's value at one moment.
struct Saved {
  std::shared_ptr<Snapshot> snapshot;
  View view;
  std::shared_ptr<Deferred> deferred;  // In place of the snapshot, inside a checkpoint.
};

// What is known of a result after its tensor has gone.
struct Slot {
  View layout;  // In its storage.
  DType gradient_type = DType::F32;
  Device device;
  std::weak_ptr<TensorImpl> owner;  // Whose `grad` the gradient is added to.
  std::vector<Tensor::Hook> hooks;
};

struct Record {
  enum class Kind : uint8_t {
    Leaf,
    View,  // Of its one input's storage. The two layouts are its rule.
    Rule,
    Released,  // A backward pass has freed its rule and what that needs.
    NoGradient,
  };

  Record(Kind of_kind, std::string_view op);
  ~Record();
  Record(const Record&) = delete;
  Record& operator=(const Record&) = delete;

  static uint64_t next_serial();

  Kind kind;
  bool reusable = false;   // It holds no values, so a backward pass does not release it.
  int partial_writes = 0;  // How many mutations in a row, up to this one, each replaced a part of its result.
  uint64_t serial;         // Later records have larger ones.
  std::string name;
  std::vector<Edge> inputs;  // Empty for one that needs no gradient.
  std::vector<Slot> outputs;
  std::vector<Saved> saved_inputs, saved_outputs;
  GradientRule rule;
};

inline Slot& slot_of(const Edge& edge) { return edge.record->outputs[edge.output]; }

// How x was computed, given any mutation of the tensor that it views. Empty if it needs no gradient.
const Edge& edge_of(const Tensor& x);

// A record with these inputs, as they are now, and no results yet.
std::shared_ptr<Record> begin_record(std::string_view name, std::span<const Tensor> inputs, Saves saves,
                                     GradientRule rule);
// Makes y, which is no view of another tensor, the record's next result.
void add_output(const std::shared_ptr<Record>& record, TensorImpl& y);

// Makes y, which is new, a view of x.
void record_view(const Tensor& x, TensorImpl& y);

Saved save(const Tensor& x);
Tensor restore(const Saved& saved, Edge edge = {});

// Gives the tensor its `grad`, or adds to it.
void accumulate_grad(const Tensor& owner, const Tensor& gradient);

}  // namespace rondo::autograd

namespace rondo {

// What the copies of one Tensor share.
struct TensorImpl {
  std::shared_ptr<Storage> storage;
  View view;

  autograd::Edge edge;
  // For a view, the tensor that it was first taken from, whose edge a recorded mutation replaces.
  std::shared_ptr<TensorImpl> base;
  // How often `edge` was replaced. A view's edge is current while it has the same count as its base.
  uint64_t rebases = 0;
  Tensor grad;
  std::weak_ptr<Loan> grad_home;  // Where compiled functions store `grad`.
};

// False for a view whose base has since been given other storage.
inline bool is_live_view(const TensorImpl& x) { return x.base != nullptr && x.base->storage == x.storage; }

}  // namespace rondo
