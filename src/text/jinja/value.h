#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/text.h"

namespace rondo::jinja {

class Object;
class Value;
struct Arguments;
using Values = std::vector<Value>;
using Entries = std::vector<std::pair<Value, Value>>;

// A Python value, cheap to copy. Strings, lists and dicts are immutable, as in the sandbox of `transformers`.
// An accessor throws Error when the value is of another kind.
class Value {
 public:
  enum class Kind : uint8_t {
    Undefined,
    None,
    Bool,
    Int,
    Float,
    String,
    // A string marked `safe`: it escapes as HTML whatever is added to it.
    Markup,
    List,
    Tuple,
    // What `map` and `select` return: true even when empty, and no sequence.
    Generator,
    Dict,
    Object,
  };

  Value() = default;
  explicit Value(Text text, Kind kind = Kind::String);
  explicit Value(Values items, Kind kind = Kind::List);
  // Keeps the first position and the last value of a repeated key.
  explicit Value(Entries entries);
  explicit Value(std::shared_ptr<Object> object);
  // `name` is what was looked up, for error messages.
  static Value undefined(std::string_view name);
  static Value none();
  static Value boolean(bool value);
  static Value integer(int64_t value);
  static Value real(double value);
  static Value string(std::string_view bytes, bool trusted = true);

  Kind kind() const { return kind_; }
  bool is_undefined() const { return kind_ == Kind::Undefined; }
  bool is_none() const { return kind_ == Kind::None; }
  bool is_integer() const { return kind_ == Kind::Bool || kind_ == Kind::Int; }
  bool is_number() const { return is_integer() || kind_ == Kind::Float; }
  bool is_string() const { return kind_ == Kind::String || kind_ == Kind::Markup; }
  bool is_list() const { return kind_ == Kind::List || kind_ == Kind::Tuple; }
  bool is_dict() const { return kind_ == Kind::Dict; }
  // Python's name for the type.
  std::string_view type_name() const;
  // Levels of containers, at most kMaxNesting, so that walking or freeing a value cannot overflow the stack.
  int depth() const { return depth_; }

  int64_t as_integer() const;
  double as_number() const;
  const Text& text() const;
  std::string_view bytes() const { return text().bytes(); }
  const Values& items() const;
  const Entries& entries() const;
  // The dict's value for `key`, or null.
  const Value* find(const Value& key) const;
  // Null unless this is an object.
  Object* object() const;

  bool truthy() const;
  // Characters, items or entries.
  size_t length() const;
  // A list of what a loop over this value visits.
  Value iterate() const;

  // Throws "'x' is undefined" if it is.
  const Value& require_defined() const;

 private:
  [[noreturn]] void fail_expecting(std::string_view expected) const;
  void contain(int inner_depth);

  Kind kind_ = Kind::Undefined;
  int depth_ = 0;
  // An integer, a float's bits, or a string's count of characters.
  int64_t scalar_ = 0;
  std::shared_ptr<void> data_;
};

// Functions, macros, namespaces and `loop`.
class Object {
 public:
  virtual ~Object() = default;
  virtual std::string_view type_name() const = 0;
  virtual Value attribute(std::string_view name);
  virtual bool callable() const { return false; }
  virtual Value call(const Arguments& arguments);
  // The depth of the values that it keeps alive.
  virtual int depth() const { return 0; }
};

// Equal exactly for values that are the same key of a dict.
std::string hash_key(const Value& value);

}  // namespace rondo::jinja
