#include "cli/sphere_options.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <limits>
#include <set>

#include "base/fail.h"
#include "base/strings.h"
#include "cli/option_values.h"

namespace rondo::cli {
namespace {

std::vector<double> parse_reals(std::string_view text, char separator) {
  std::vector<double> numbers;
  for (const std::string_view item : split_list(text, separator)) numbers.push_back(parse_real(item));
  return numbers;
}

std::pair<std::string, std::string_view> split_assignment(std::string_view text, std::string_view form) {
  const size_t sign = text.find('=');
  const std::string name(trim(text.substr(0, sign)));
  if (sign == std::string_view::npos || name.empty()) fail("expected {}, got '{}'", form, text);
  return {name, text.substr(sign + 1)};
}

// FIRST:STEP:LAST, as in MATLAB.
std::vector<double> parse_range(std::string_view text) {
  const std::vector<double> parts = parse_reals(text, ':');
  if (parts.size() != 3) fail("expected FIRST:STEP:LAST, got '{}'", text);
  const double first = parts[0], step = parts[1];
  const double count = step == 0 ? 0 : std::floor((parts[2] - first) / step + 1e-9) + 1;
  if (count < 1) fail("the range {} is empty; write FIRST:STEP:LAST", text);
  if (count > SphereOptions::kMostRuns) fail("a sweep has at most {} runs", SphereOptions::kMostRuns);
  std::vector<double> values;
  for (int i = 0; i < count; ++i) {
    // Rounded, so that 0.1:0.1:0.3 ends with the number that one would type.
    const double value = first + i * step;
    values.push_back(
        i > 0 && std::abs(value) < 1e-9 * std::abs(step) ? 0 : parse_real(fmt::format("{:.12g}", value)));
  }
  return values;
}

}  // namespace

double parse_real(std::string_view text) {
  std::string_view digits = trim(text);
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  const std::optional<double> number = parse_number<double>(digits);
  if (!number || !(std::abs(*number) <= std::numeric_limits<float>::max()))
    fail("expected a number that is finite in f32, got '{}'", text);
  return *number;
}

std::pair<double, double> parse_real_pair(std::string_view text) {
  const std::vector<double> numbers = parse_reals(text, ',');
  if (numbers.size() != 2) fail("expected two numbers with a comma between them, got '{}'", text);
  return {numbers[0], numbers[1]};
}

void add_assignment(std::string_view text, SphereOptions& options) {
  const auto [name, value] = split_assignment(text, "NAME=VALUE");
  options.values[name] = parse_real(value);
}

void add_sweep_axis(std::string_view text, SphereOptions& options) {
  const auto [name, list] = split_assignment(text, "NAME=A,B,... or NAME=FIRST:STEP:LAST");
  if (std::ranges::count(options.sweep, name, &sphere::SweepAxis::name) > 0)
    fail("'{}' is swept twice", name);
  const std::vector<double> values =
      list.find(':') == std::string_view::npos ? parse_reals(list, ',') : parse_range(list);
  if (std::set(values.begin(), values.end()).size() < values.size()) fail("'{}' has a value twice", text);
  options.sweep.push_back({name, values});
  int64_t runs = 1;
  for (const sphere::SweepAxis& axis : options.sweep) runs *= std::ssize(axis.values);
  if (runs > SphereOptions::kMostRuns)
    fail("a sweep has at most {} runs, but this has {}", SphereOptions::kMostRuns, runs);
}

void add_output(const std::string& path, SphereOptions& options) {
  using Kind = SphereOutput::Kind;
  const std::string ending = ascii_lower(std::filesystem::path(path).extension().string());
  if (ending != ".nc" && ending != ".png" && ending != ".mp4")
    fail("expected a name that ends in .nc, .png or .mp4, got '{}'", path);
  options.outputs.push_back({path, ending == ".nc"    ? Kind::Netcdf
                                   : ending == ".png" ? Kind::Png
                                                      : Kind::Mp4});
}

}  // namespace rondo::cli
