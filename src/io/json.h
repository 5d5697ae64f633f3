#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace rondo::io {

// Parses JSON, with or without a byte order mark, nested at most 128 deep. Errors begin with `origin`.
nlohmann::json parse_json(std::string_view text, std::string_view origin);

nlohmann::json read_json(const std::string& path);

}  // namespace rondo::io
