#include "server/sphere/command_line.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"

namespace rondo::server {
namespace {

std::string shell_path(const std::string& path) {
  std::string word = path.starts_with('-') ? "./" + path : path;
  if (!word.empty() && std::ranges::all_of(word, [](char c) { return c == '/' || is_name_character(c); }))
    return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

// Names are the language's identifiers, which need no quotes.
std::string set_options(const std::vector<sphere::Parameter>& parameters, const sphere::Values& values) {
  std::string options;
  for (const sphere::Parameter& parameter : parameters) {
    const double value = values.at(parameter.name);
    if (parameter.value != value) options += fmt::format(" --set {}={}", parameter.name, value);
  }
  return options;
}

}  // namespace

std::string command_line(const sphere::Simulation& simulation) {
  const sphere::Settings& settings = simulation.settings();
  std::string line = "rondo sphere " + shell_path(simulation.model().source().name) +
                     set_options(simulation.model().parameters(), settings.values);
  if (settings.geometry) {
    line += " --geometry " + shell_path(settings.geometry->source().name) +
            set_options(settings.geometry->parameters(), settings.values);
  }
  return fmt::format("{} --lmax {} --seed {} --device {}", line, settings.lmax, settings.seed,
                     settings.device.info().id);
}

}  // namespace rondo::server
