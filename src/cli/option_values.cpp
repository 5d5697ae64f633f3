#include "cli/option_values.h"

#include <algorithm>
#include <string>

#include "base/strings.h"

namespace rondo::cli {

int64_t parse_byte_count(std::string_view text) {
  const size_t letters = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::string unit = ascii_lower(text.substr(letters));
  const size_t prefix = unit.empty() ? std::string::npos : std::string_view("kmgt").find(unit[0]);
  const std::string rest = unit.empty() ? "" : unit.substr(1);
  const double bytes = parse_number<double>(text.substr(0, letters)).value_or(0) *
                       std::pow(rest == "b" ? 1000 : 1024, prefix + 1);
  if (prefix == std::string::npos || !(rest.empty() || rest == "b" || rest == "ib") || bytes < 1 ||
      bytes > 1e18)
    fail("expected a size such as 512MiB or 7.5GiB, got '{}'", text);
  return static_cast<int64_t>(bytes);
}

}  // namespace rondo::cli
