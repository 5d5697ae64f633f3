#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "rondo/tensor.h"

namespace rondo {

// A tree of tensors and plain values: what a `state_dict` returns, and what `save` writes. Braces make a
// dict:
//
//   State checkpoint = {{"model", model.state_dict()}, {"epoch", 3}};
class State {
 public:
  enum class Kind : uint8_t { None, Bool, Integer, Float, String, Tensor, List, Tuple, Dict };
  using Key = std::variant<int64_t, std::string>;
  struct Entry;

  // NOLINTBEGIN(google-explicit-constructor)
  State() = default;
  template <std::integral T>
  State(T value) : kind_(std::same_as<T, bool> ? Kind::Bool : Kind::Integer), integer_(value) {}
  State(double value) : kind_(Kind::Float), number_(value) {}
  State(std::string value) : kind_(Kind::String), text_(std::move(value)) {}
  State(const char* value) : State(std::string(value)) {}
  State(Tensor value) : kind_(value.defined() ? Kind::Tensor : Kind::None), tensor_(std::move(value)) {}
  State(std::initializer_list<Entry> entries);
  // NOLINTEND(google-explicit-constructor)

  static State list(std::vector<State> items = {});
  static State tuple(std::vector<State> items);
  static State dict();

  Kind kind() const { return kind_; }

  // Each of these throws for a value of another kind.
  int64_t integer() const;  // Of a bool too.
  double number() const;    // Of a bool, an integer, a float or a tensor of one element.
  const std::string& text() const;
  const Tensor& tensor() const;
  const std::vector<State>& items() const;  // Of a list or a tuple, or a dict's values.
  const std::vector<Key>& keys() const;     // In the order that they were first set.

  const State* find(const Key& key) const;        // Null if the dict lacks the key.
  const State& operator[](const Key& key) const;  // Throws if it does.
  void set(const Key& key, State value);

 private:
  [[noreturn]] void fail_to_be(const char* expected) const;

  Kind kind_ = Kind::None;
  int64_t integer_ = 0;
  double number_ = 0;
  std::string text_;
  Tensor tensor_;
  std::vector<State> items_;
  std::vector<Key> keys_;
  std::map<Key, size_t> places_;
};

struct State::Entry {
  Key key;
  State value;
};

std::string to_string(const State::Key& key);

}  // namespace rondo
