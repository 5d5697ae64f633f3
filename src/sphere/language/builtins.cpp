#include "sphere/language/builtins.h"

#include <string>

#include "base/fail.h"
#include "base/strings.h"
#include "sphere/language/operations.h"
#include "sphere/language/source.h"

namespace rondo::sphere::language {
namespace {

// A subscript can have cut a character in two.
std::string message_of(const Value& text) { return cleaned({"the message", text.text("the message")}).text; }

void add_checks(Builtins& builtins) {
  using Call = const Invocation&;
  builtins["error"] = {1, 1, [](Call x) -> List { fail("{}", message_of(x[0])); }};
  builtins["assert"] = {1, 2,
                        [](Call x) {
                          if (x[0].number("the condition") == 0)
                            fail("{}", x.size() > 1 ? message_of(x[1]) : "the condition is false");
                          return List();
                        },
                        Builtin::kAll};
  builtins["deal"] = {1, Builtin::kAny, [](Call x) {
                        if (x.size() == 1) return List(x.outputs, x[0]);
                        if (x.size() != x.outputs)
                          fail("expected {} outputs, but found {}", x.size(), x.outputs);
                        return x.arguments;
                      }};
  builtins["strcmp"] = builtins["isequal"] = {
      2, 2, one_result([](Call x) { return Value::logical(are_equal(x[0], x[1])); }), Builtin::kAll};
  const auto starts_alike = [](Call x) {
    const auto count = static_cast<size_t>(std::max<int64_t>(0, x[2].integer("the count")));
    const auto start = [&](size_t i) { return ascii_lower(x[i].text("each side").substr(0, count)); };
    return Value::logical(start(0) == start(1));
  };
  builtins["strncmpi"] = {3, 3, one_result(starts_alike), Builtin::kAll};
}

}  // namespace

const Builtin* find_builtin(std::string_view name) {
  static const Builtins builtins = [] {
    Builtins all;
    for (const auto add :
         {add_elementwise, add_arrays, add_matrices, add_reductions, add_random, add_harmonics, add_checks})
      add(all);
    return all;
  }();
  const auto found = builtins.find(name);
  return found == builtins.end() ? nullptr : &found->second;
}

}  // namespace rondo::sphere::language
