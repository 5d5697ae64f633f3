#include "text/jinja/objects.h"

#include "base/fail.h"
#include "text/jinja/limits.h"

namespace rondo::jinja {
namespace {

class Function : public Object {
 public:
  explicit Function(std::function<Value(const Arguments&)> function) : function_(std::move(function)) {}
  std::string_view type_name() const override { return "function"; }
  bool callable() const override { return true; }
  Value call(const Arguments& arguments) override { return function_(arguments); }

 private:
  std::function<Value(const Arguments&)> function_;
};

Value count(size_t value) { return Value::integer(static_cast<int64_t>(value)); }

}  // namespace

Value make_function(std::function<Value(const Arguments&)> function) {
  return Value(std::make_shared<Function>(std::move(function)));
}

Value make_range(const Arguments& arguments) {
  const auto [first, second, third] = arguments.bind("start", "stop", "step");
  const bool from_zero = arguments.positional.size() == 1;
  const int64_t stop = (from_zero ? first : second).as_integer();
  const int64_t step = given(third) ? third.as_integer() : 1;
  if (step == 0) fail("range: the step cannot be zero");
  Values numbers;
  for (int64_t number = from_zero ? 0 : first.as_integer(); step > 0 ? number < stop : number > stop;) {
    if (numbers.size() == kMaxRange) fail("range: more than the limit of {} items", kMaxRange);
    numbers.push_back(Value::integer(number));
    if (__builtin_add_overflow(number, step, &number)) break;
  }
  return Value(std::move(numbers));
}

Value make_dict(const Arguments& arguments) {
  if (arguments.positional.size() > 1)
    fail("expected at most 1 argument, got {}", arguments.positional.size());
  const Value source = arguments.positional.empty() ? Value(Entries()) : arguments.positional[0];
  Entries entries;
  if (source.is_dict()) {
    entries = source.entries();
  } else {
    for (const Value& pair : source.items()) {
      if (pair.items().size() != 2) fail("expected a key and a value, got {} items", pair.items().size());
      entries.emplace_back(pair.items()[0], pair.items()[1]);
    }
  }
  entries.insert(entries.end(), arguments.keywords.begin(), arguments.keywords.end());
  return Value(std::move(entries));
}

Value Namespace::attribute(std::string_view name) {
  charge(name.size() / kBytesPerStep);
  const auto found = attributes_.find(name);
  return found == attributes_.end() ? Value::undefined(name) : found->second;
}

void Namespace::set(std::string_view name, Value value) {
  charge_bytes(name.size());
  attributes_[std::string(name)] = std::move(value);
}

bool Loop::has(size_t count) {
  while (accepted_.size() < count && tested_ < list_.items().size()) {
    charge(1);
    const size_t position = tested_++;
    if (!accepts_ || accepts_(list_.items()[position])) accepted_.push_back(position);
  }
  return accepted_.size() >= count;
}

std::optional<Value> Loop::next() {
  if (!has(index_ + 1)) return std::nullopt;
  return list_.items()[accepted_[index_++]];
}

Value Loop::attribute(std::string_view name) {
  if (name == "index") return count(index_);
  if (name == "index0") return count(index_ - 1);
  if (name == "first") return Value::boolean(index_ == 1);
  if (name == "last") return Value::boolean(!has(index_ + 1));
  if (name == "previtem" && index_ > 1) return list_.items()[accepted_[index_ - 2]];
  if (name == "nextitem" && has(index_ + 1)) return list_.items()[accepted_[index_]];
  if (name == "depth" || name == "depth0") return count(name == "depth" ? 1 : 0);
  if (name == "length" || name == "revindex" || name == "revindex0") {
    has(list_.items().size());
    if (name == "length") return count(accepted_.size());
    return count(accepted_.size() - index_ + (name == "revindex" ? 1 : 0));
  }
  if (name == "cycle") {
    return make_function([turn = index_ - 1](const Arguments& arguments) {
      if (arguments.positional.empty()) fail("cycle: expected at least one value");
      return arguments.positional[turn % arguments.positional.size()];
    });
  }
  return Value::undefined(name);
}

}  // namespace rondo::jinja
