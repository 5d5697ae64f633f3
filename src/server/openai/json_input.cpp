// simdjson keeps the order of keys, on which schemas and templates depend, at a cost linear in their number.

#include "server/openai/json_input.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <utility>

#include "server/openai/errors.h"
#include "server/openai/limits.h"
#include "text/utf8.h"

namespace rondo::server::openai {
namespace {

using Element = simdjson::dom::element;

constexpr size_t kExcerptBytes = 80;

Element element_at(const std::array<uintptr_t, 2>& place) { return std::bit_cast<Element>(place); }

std::string shortened(std::string_view text) {
  return fmt::format("{}{}", text.substr(0, kExcerptBytes), text.size() > kExcerptBytes ? "..." : "");
}

// Some clients write every number with a fraction.
std::optional<int64_t> whole_number(Element element) {
  if (element.is_int64()) return element.get_int64().value();
  if (!element.is_number()) return std::nullopt;
  const double number = element.get_double().value();
  const bool is_whole = std::abs(number) < 0x1p53 && number == std::floor(number);
  return is_whole ? std::optional(static_cast<int64_t>(number)) : std::nullopt;
}

template <typename Integer>
bool fits_integer(std::string_view number) {
  Integer value = 0;
  return std::from_chars(number.data(), number.data() + number.size(), value).ec == std::errc();
}

// simdjson refuses an integer beyond 64 bits, such as JavaScript makes of the bounds of int64 and uint64 in a
// tool's schema. This gives each an exponent, so that it is read as a double.
std::string with_wide_integers_as_doubles(std::string_view json) {
  constexpr std::string_view kNumberCharacters = "0123456789-+.eE";
  std::string widened;
  for (size_t first = 0, end = 0; first < json.size(); first = end) {
    if (json[first] == '"') {
      for (end = first + 1; end < json.size() && json[end] != '"';) end += json[end] == '\\' ? 2 : 1;
      ++end;
    } else {
      end = std::max(json.find_first_not_of(kNumberCharacters, first), first + 1);
    }
    const std::string_view part = json.substr(first, end - first);
    widened += part;
    const bool is_integer = part.find_first_not_of("-0123456789") == std::string_view::npos;
    if (is_integer && !fits_integer<int64_t>(part) && !fits_integer<uint64_t>(part)) widened += "e0";
  }
  return widened;
}

}  // namespace

struct Field::Document : simdjson::dom::document {};

Field::Field(std::shared_ptr<const Document> document, Place place, std::string name)
    : document_(std::move(document)), place_(place), name_(std::move(name)) {}

Field Field::parse(std::string_view json, std::string name) {
  json = utf8::without_mark(json);
  auto document = std::make_shared<Document>();
  simdjson::dom::parser parser;
  Element root;
  const auto read = [&](std::string_view text) {
    // A value inside the deepest container counts as a level too.
    if (const simdjson::error_code error = parser.allocate(text.size(), kMaxJsonDepth + 1)) return error;
    return parser.parse_into_document(*document, text.empty() ? "" : text.data(), text.size()).get(root);
  };
  simdjson::error_code error = read(json);
  if (error != simdjson::SUCCESS) error = read(with_wide_integers_as_doubles(json));
  const Field field(std::move(document), std::bit_cast<Place>(root), std::move(name));
  if (error == simdjson::DEPTH_ERROR)
    field.refuse(fmt::format("is nested more than {} deep", kMaxJsonDepth), "invalid_json");
  if (error == simdjson::STRING_ERROR)
    field.refuse("has a string with a bad escape, or with half of a surrogate pair", "invalid_json");
  if (error != simdjson::SUCCESS)
    field.refuse(fmt::format("is not valid JSON: {}", simdjson::error_message(error)), "invalid_json");
  return field;
}

bool Field::is_null() const { return element_at(place_).is_null(); }
bool Field::is_string() const { return element_at(place_).is_string(); }
bool Field::is_number() const { return element_at(place_).is_number(); }
bool Field::is_array() const { return element_at(place_).is_array(); }
bool Field::is_object() const { return element_at(place_).is_object(); }
bool Field::is_tokens() const { return element_at(place_).at(0).is_number(); }

bool Field::boolean() const {
  if (!element_at(place_).is_bool()) refuse_type("true or false");
  return element_at(place_).get_bool().value();
}

int64_t Field::integer(int64_t lowest, int64_t highest) const {
  const std::optional<int64_t> value = whole_number(element_at(place_));
  if (!value) refuse_type("an integer");
  if (*value < lowest || *value > highest)
    refuse(fmt::format("is {}, but must be from {} to {}", *value, lowest, highest));
  return *value;
}

uint64_t Field::bits() const {
  const Element element = element_at(place_);
  return element.is_uint64() ? element.get_uint64().value() : integer(INT64_MIN, INT64_MAX);
}

double Field::number(double lowest, double highest) const {
  if (!is_number()) refuse_type("a number");
  const double value = element_at(place_).get_double().value();
  if (value < lowest || value > highest)
    refuse(fmt::format("is {}, but must be from {} to {}", value, lowest, highest));
  return value;
}

std::string_view Field::string() const {
  if (!is_string()) refuse_type("a string");
  return element_at(place_).get_string().value();
}

std::string_view Field::one_of(std::initializer_list<std::string_view> words) const {
  if (std::ranges::count(words, string()) == 0)
    refuse(fmt::format("is {}, but must be '{}'", excerpt(string()), fmt::join(words, "' or '")));
  return string();
}

std::vector<int32_t> Field::tokens(int64_t vocabulary) const {
  if (!is_array()) refuse_type("an array of token ids");
  const simdjson::dom::array array = element_at(place_).get_array().value();
  std::vector<int32_t> ids;
  for (const Element item : array) {
    const int64_t id = whole_number(item).value_or(-1);
    if (id < 0 || id >= vocabulary) {
      Field(document_, std::bit_cast<Place>(item), fmt::format("{}[{}]", name_, ids.size()))
          .refuse_type(fmt::format("a token id from 0 to {}", vocabulary - 1));
    }
    ids.push_back(static_cast<int32_t>(id));
  }
  return ids;
}

std::vector<Field> Field::items(size_t most) const {
  if (!is_array()) refuse_type("an array");
  const simdjson::dom::array array = element_at(place_).get_array().value();
  if (array.size() > most) refuse(fmt::format("has {} items, but the limit is {}", array.size(), most));
  std::vector<Field> all;
  for (const Element item : array)
    all.push_back({document_, std::bit_cast<Place>(item), fmt::format("{}[{}]", name_, all.size())});
  return all;
}

Fields Field::fields() const {
  if (!is_object()) refuse_type("an object");
  const simdjson::dom::object object = element_at(place_).get_object().value();
  if (object.size() > kMaxKeys)
    refuse(fmt::format("has {} keys, but the limit is {}", object.size(), kMaxKeys));
  Fields all;
  all.prefix_ = name_.empty() ? "" : name_ + ".";
  for (const auto [key, value] : object) {
    if (value.is_null()) continue;
    all.members_.insert_or_assign(
        key, Field(document_, std::bit_cast<Place>(value), all.prefix_ + shortened(key)));
  }
  return all;
}

std::string Field::json() const { return simdjson::minify(element_at(place_)); }

std::string Field::object_json() const {
  if (!is_object()) refuse_type("an object");
  return json();
}

void Field::refuse(std::string_view complaint, std::string code) const {
  const std::string subject = name_.empty() ? "the request's body" : fmt::format("`{}`", name_);
  throw ApiError(400, fmt::format("{} {}", subject, complaint), name_, std::move(code));
}

void Field::refuse_type(std::string_view expected) const {
  refuse(fmt::format("is {}, but must be {}", shortened(json()), expected), "invalid_type");
}

std::optional<Field> Fields::take(std::string_view key) {
  auto member = members_.extract(key);
  return member ? std::optional(std::move(member.mapped())) : std::nullopt;
}

std::optional<Field> Fields::take(std::initializer_list<std::string_view> keys) {
  std::optional<Field> first;
  for (const std::string_view key : keys) {
    std::optional<Field> field = take(key);
    if (field && first && field->json() != first->json())
      field->refuse(fmt::format("is another name for `{}`, which has a different value", first->name()));
    if (!first) first = std::move(field);
  }
  return first;
}

Field Fields::require(std::string_view key) {
  std::optional<Field> field = take(key);
  if (field) return std::move(*field);
  const std::string name = prefix_ + std::string(key);
  throw ApiError(400, fmt::format("`{}` is missing", name), name, "missing_required_parameter");
}

bool Fields::flag(std::string_view key, bool fallback) {
  const std::optional<Field> field = take(key);
  return field ? field->boolean() : fallback;
}

std::string excerpt(std::string_view text) { return fmt::format("'{}'", shortened(text)); }

}  // namespace rondo::server::openai
