#include "sphere/language/builtins.h"

#include <algorithm>
#include <cctype>
#include <string>

#include "base/fail.h"
#include "base/strings.h"
#include "sphere/language/budget.h"
#include "sphere/language/operations.h"
#include "sphere/language/source.h"

namespace rondo::sphere::language {
namespace {

// A subscript can have cut a character in two.
std::string message_of(const Value& text) { return cleaned({"the message", text.text("the message")}).text; }

// A line for each row. What is too large to read, or is known only to the device, shows its size.
std::string displayed(const Value& x) {
  constexpr int64_t kMostShown = 1000;
  if (x.type() == Value::Type::Function) return "[a function]\n";
  if (!x.is_constant()) return fmt::format("[{}, computed in the plan]\n", x.size_text());
  if (x.size() > kMostShown) return fmt::format("[{}]\n", x.size_text());
  std::string text;
  for (int64_t row = 0; row < x.rows() && x.size() > 0; ++row) {
    if (x.type() == Value::Type::Text) {
      std::string line = message_of(sliced(x, 0, row, row + 1));
      std::ranges::replace_if(
          line, [](unsigned char c) { return c != '\t' && std::iscntrl(c) != 0; }, ' ');
      text += line;
    } else {
      for (int64_t i = row; i < x.size(); i += x.rows()) text += fmt::format("{:13.6g}", x[i]);
    }
    text += '\n';
  }
  return text;
}

void add_checks(Builtins& builtins) {
  using Call = const Invocation&;
  builtins["error"] = {1, 1, [](Call x) -> List { fail("{}", message_of(x[0])); }};
  builtins["disp"] = {1, 1, [](Call x) {
                        const std::string text = displayed(x[0]);
                        // Printing a character takes as long as computing many elements.
                        Budget::count_elements(100 * std::ssize(text));
                        fmt::print(stderr, "{}", text);
                        return List();
                      }};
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
  builtins["isequal"] = {2, 2, one_result([](Call x) { return Value::logical(are_equal(x[0], x[1])); }),
                         Builtin::kAll};
  const auto is_same_text = [](Call x) {
    return Value::logical(x[0].type() == Value::Type::Text && x[1].type() == Value::Type::Text &&
                          are_equal(x[0], x[1]));
  };
  builtins["strcmp"] = {2, 2, one_result(is_same_text), Builtin::kAll};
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
