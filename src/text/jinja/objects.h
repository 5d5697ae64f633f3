#pragma once

#include <functional>
#include <map>
#include <optional>

#include "text/jinja/arguments.h"

namespace rondo::jinja {

// A callable value. `function` must keep no Value alive: its depth would go uncounted.
Value make_function(std::function<Value(const Arguments&)> function);

// `range`, and `dict`, whose arguments `namespace` shares.
Value make_range(const Arguments& arguments);
Value make_dict(const Arguments& arguments);

// The one mutable value, by which state leaves a loop. It can hold itself, so its maker must `clear` it.
class Namespace : public Object {
 public:
  std::string_view type_name() const override { return "namespace"; }
  Value attribute(std::string_view name) override;
  void set(std::string_view name, Value value);
  void clear() { attributes_.clear(); }

 private:
  std::map<std::string, Value, std::less<>> attributes_;
};

// The variable `loop`. As in Jinja2, it tests an item only once something needs it, since the loop's body can
// change the outcome.
class Loop : public Object {
 public:
  // `accepts` may be empty. It is not called after `finish`.
  Loop(Value list, std::function<bool(const Value&)> accepts)
      : list_(std::move(list)), accepts_(std::move(accepts)) {}

  std::optional<Value> next();
  void finish() { accepts_ = nullptr; }

  std::string_view type_name() const override { return "loop"; }
  Value attribute(std::string_view name) override;
  int depth() const override { return list_.depth(); }

 private:
  // Whether that many items pass.
  bool has(size_t count);

  Value list_;
  std::function<bool(const Value&)> accepts_;
  // The items before `tested_` that passed, as positions in the list.
  std::vector<size_t> accepted_;
  size_t tested_ = 0;
  // From 1.
  size_t index_ = 0;
};

}  // namespace rondo::jinja
