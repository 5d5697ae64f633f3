#include "sphere/language/declarations.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <set>
#include <utility>

#include "base/strings.h"
#include "sphere/language/lexer.h"

namespace rondo::sphere::language {
namespace {

constexpr int64_t kMostDegree = 8;
constexpr std::array<std::string_view, 5> kMatlabPragmas = {"ok", "codegen", "eml", "function", "exclude"};

// Whether the text starts as "name = 1" does.
bool starts_with_setting(std::string_view text) {
  const size_t name = name_length(text);
  text = trim(text.substr(name));
  return name > 0 && text.starts_with('=') && trim(text.substr(1)).find_first_of("0123456789.+-") == 0;
}

class PragmaReader {
 public:
  explicit PragmaReader(const Script& script) : source_(script.source) {}

  // What is nearly a declaration is refused, since the model might otherwise run with other values.
  void read(const Span& pragma) {
    rest_ = pragma;
    if (name_length(rest()) == 0) {
      advance(0);
      if (name_length(rest()) == 0) return;
      const Word first = word("a word");
      if ((first.name == "param" || first.name == "constant") && starts_with_setting(rest()))
        fail_at(source_, first.span, fmt::format("expected no blank within '%#{}'", first.name));
      return;
    }
    const Word keyword = word("a keyword");
    if (keyword.name == "param" || keyword.name == "constant") return parameter(keyword.name == "constant");
    if (keyword.name == "preset") {
      preset();
    } else if (keyword.name == "fields") {
      fields();
    } else if (keyword.name == "degree") {
      degree();
    } else if (std::ranges::count(kMatlabPragmas, keyword.name) > 0) {
      return;
    } else {
      fail_at(source_, keyword.span,
              "expected param, constant, preset, fields or degree; a plain comment starts with '%' alone");
    }
    if (!rest().empty()) expected("the end of the line");
    if (!found_.only_for_models) found_.only_for_models = keyword.span;
  }

  Declarations take() { return std::move(found_); }

 private:
  std::string_view rest() const {
    return std::string_view(source_.text).substr(rest_.begin, rest_.end - rest_.begin);
  }

  // Takes the blanks that follow too.
  Span advance(size_t length) {
    const Span taken = {rest_.begin, rest_.begin + length, rest_.line};
    rest_.begin += length;
    rest_.begin += std::min(rest().find_first_not_of(" \t"), rest().size());
    return taken;
  }

  [[noreturn]] void expected(std::string_view what) const {
    fail_at(source_, rest_, fmt::format("expected {}", what));
  }

  bool accept(char symbol) {
    if (!rest().starts_with(symbol)) return false;
    advance(1);
    return true;
  }

  Word word(std::string_view what) {
    const size_t length = name_length(rest());
    if (length == 0) expected(what);
    return {std::string(rest().substr(0, length)), advance(length)};
  }

  // Notes a name that may appear once among those of its kind.
  void claim(std::string_view kind, const Word& name) {
    if (!claimed_.emplace(kind, name.name).second)
      fail_at(source_, name.span, fmt::format("the {} '{}' is declared twice", kind, name.name));
  }

  // It must stand alone, so that 1/3 and 0,5 are not taken for a number and a description.
  double number(std::string_view followers) {
    const std::string_view text = rest();
    const char* const last = text.data() + text.size();
    double value = 0;
    const auto [end, error] = std::from_chars(text.data() + (text.starts_with('+') ? 1 : 0), last, value);
    const bool alone =
        end == last || *end == ' ' || *end == '\t' || followers.find(*end) != std::string_view::npos;
    if (error != std::errc() || !alone || !std::isfinite(value))
      expected("a plain number, such as 0.5 or 4e-3");
    advance(end - text.data());
    return value;
  }

  void parameter(bool constant) {
    const Word name = word("the parameter's name");
    claim("parameter", name);
    Parameter declared{.name = name.name, .constant = constant};
    if (accept('=')) declared.value = number("[;%");
    accept(';');
    if (rest().find_first_of("0123456789.+-*/^=:") == 0)
      expected(declared.value ? "a range in brackets, or a description" : "'=' and the default");
    if (accept('[')) {
      declared.minimum = number(",");
      accept(',');
      declared.maximum = number("]");
      if (!accept(']')) expected("']'");
      const double value = declared.value.value_or(*declared.minimum);
      if (value < *declared.minimum || value > *declared.maximum)
        fail_at(source_, name.span, "expected a range [lowest, highest] that includes the default");
    }
    accept(';');
    if (starts_with_setting(rest())) expected("a description; each parameter needs a line of its own");
    accept('%');
    declared.description = trim(rest());
    found_.parameters.push_back(std::move(declared));
    found_.parameter_names.push_back(name);
  }

  void preset() {
    const size_t colon = rest().find(':');
    if (colon == 0 || colon == std::string_view::npos) expected("the preset's name, and then ':'");
    const Word title = {std::string(trim(rest().substr(0, colon))), advance(colon)};
    claim("preset", title);
    accept(':');
    Preset declared{.name = title.name};
    while (!rest().empty()) {
      const Word name = word("the name of a parameter");
      if (!accept('=')) expected("'='");
      if (!declared.values.emplace(name.name, number(",")).second)
        fail_at(source_, name.span, fmt::format("'{}' is set twice", name.name));
      found_.preset_names.push_back(name);
      accept(',');
    }
    found_.presets.push_back(std::move(declared));
  }

  void fields() {
    do {
      found_.fields.push_back(word("the name of a field"));
      claim("field", found_.fields.back());
      accept(',');
    } while (!rest().empty());
  }

  void degree() {
    const Span span = rest_;
    const double value = number("");
    if (found_.degree) fail_at(source_, span, "the degree is declared twice");
    if (value != std::floor(value) || value < 1 || value > kMostDegree)
      fail_at(source_, span, fmt::format("expected a whole number from 1 to {}", kMostDegree));
    found_.degree = static_cast<int64_t>(value);
  }

  const Source& source_;
  Span rest_;
  std::set<std::pair<std::string_view, std::string>> claimed_;
  Declarations found_;
};

}  // namespace

Declarations read_declarations(const Script& script) {
  PragmaReader reader(script);
  for (const Span& pragma : script.pragmas) reader.read(pragma);
  return reader.take();
}

}  // namespace rondo::sphere::language
