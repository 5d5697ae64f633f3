#include "text/jinja/json_reader.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "text/jinja/limits.h"

namespace rondo::jinja {
namespace {

// Receives the events of nlohmann's parser.
class ValueBuilder {
 public:
  explicit ValueBuilder(std::string_view what) : what_(what) {}
  Value result() const { return open_[0][0]; }

  bool null() { return add(Value::none()); }
  bool boolean(bool value) { return add(Value::boolean(value)); }
  bool number_integer(int64_t value) { return add(Value::integer(value)); }
  bool number_unsigned(uint64_t value) {
    return add(value <= INT64_MAX ? Value::integer(static_cast<int64_t>(value))
                                  : Value::real(static_cast<double>(value)));
  }
  bool number_float(double value, const std::string& /*spelling*/) { return add(Value::real(value)); }
  bool string(const std::string& value) { return add(Value::string(value, false)); }
  bool key(const std::string& value) { return string(value); }
  static bool binary(const nlohmann::json::binary_t& /*value*/) { return false; }

  bool start_array(size_t /*size*/) {
    if (open_.size() > kMaxNesting) fail("{}: nesting is deeper than the limit of {}", what_, kMaxNesting);
    open_.emplace_back();
    return true;
  }
  bool start_object(size_t size) { return start_array(size); }
  bool end_array() { return add(Value(close())); }
  bool end_object() {
    const Values items = close();
    Entries entries;
    for (size_t i = 0; i < items.size(); i += 2) entries.emplace_back(items[i], items[i + 1]);
    return add(Value(std::move(entries)));
  }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) const {
    fail("{}: malformed JSON at byte {}", what_, position);
  }

 private:
  bool add(Value value) {
    open_.back().push_back(std::move(value));
    return true;
  }

  Values close() {
    Values items = std::move(open_.back());
    open_.pop_back();
    return items;
  }

  std::string_view what_;
  // The items so far of each open container, below a root that receives the result.
  std::vector<Values> open_{1};
};

}  // namespace

Value read_json(std::string_view text, std::string_view what) {
  ValueBuilder builder(what);
  nlohmann::json::sax_parse(text.begin(), text.end(), &builder);
  return builder.result();
}

}  // namespace rondo::jinja
