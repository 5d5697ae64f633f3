#include "rondo/state.h"

#include <array>

#include "base/fail.h"

namespace rondo {

State::State(std::initializer_list<Entry> entries) : kind_(Kind::Dict) {
  for (const Entry& entry : entries) set(entry.key, entry.value);
}

State State::list(std::vector<State> items) {
  State state;
  state.kind_ = Kind::List;
  state.items_ = std::move(items);
  return state;
}

State State::tuple(std::vector<State> items) {
  State state = list(std::move(items));
  state.kind_ = Kind::Tuple;
  return state;
}

State State::dict() { return State(std::initializer_list<Entry>()); }

void State::fail_to_be(const char* expected) const {
  constexpr std::array kNames = {"nothing",  "a bool", "an integer", "a float", "a string",
                                 "a tensor", "a list", "a tuple",    "a dict"};
  fail("the state has {} where {} should be", kNames[static_cast<size_t>(kind_)], expected);
}

int64_t State::integer() const {
  if (kind_ != Kind::Integer && kind_ != Kind::Bool) fail_to_be("an integer");
  return integer_;
}

double State::number() const {
  if (kind_ == Kind::Float) return number_;
  if (kind_ == Kind::Tensor && tensor_.numel() == 1) return tensor_.item();
  if (kind_ != Kind::Integer && kind_ != Kind::Bool) fail_to_be("a number");
  return static_cast<double>(integer_);
}

const std::string& State::text() const {
  if (kind_ != Kind::String) fail_to_be("a string");
  return text_;
}

const Tensor& State::tensor() const {
  if (kind_ != Kind::Tensor) fail_to_be("a tensor");
  return tensor_;
}

const std::vector<State>& State::items() const {
  if (kind_ < Kind::List) fail_to_be("a list");
  return items_;
}

const std::vector<State::Key>& State::keys() const {
  if (kind_ != Kind::Dict) fail_to_be("a dict");
  return keys_;
}

const State* State::find(const Key& key) const {
  if (kind_ != Kind::Dict) fail_to_be("a dict");
  const auto place = places_.find(key);
  return place == places_.end() ? nullptr : &items_[place->second];
}

const State& State::operator[](const Key& key) const {
  const State* value = find(key);
  if (value == nullptr) fail("the state has no entry '{}'", to_string(key));
  return *value;
}

void State::set(const Key& key, State value) {
  if (kind_ != Kind::Dict) fail_to_be("a dict");
  const auto [place, is_new] = places_.emplace(key, items_.size());
  if (is_new) {
    keys_.push_back(key);
    items_.emplace_back();
  }
  items_[place->second] = std::move(value);
}

std::string to_string(const State::Key& key) {
  const auto* text = std::get_if<std::string>(&key);
  return text != nullptr ? *text : std::to_string(std::get<int64_t>(key));
}

}  // namespace rondo
