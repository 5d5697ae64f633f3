#include "server/sphere/routes.h"

#include <bit>
#include <limits>

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "io/json.h"
#include "server/http/embedded_files.h"
#include "server/sphere/command_line.h"
#include "server/sphere/descriptions.h"
#include "server/sphere/samples.h"

namespace rondo::server {

EmbeddedFiles sphere_page();
EmbeddedFiles sphere_examples();

namespace {

using Json = nlohmann::json;

constexpr size_t kMostSourceBytes = 256 << 10;
// No screen shows more of a field.
constexpr int64_t kMostFrameColumns = 2048;

// Reading requests.

Json parse_body(const Request& request) {
  if (request.method != "POST") throw HttpError(405, "the API takes POST");
  // Unlike a form's types, this one cannot be sent from another site without the server's consent.
  if (request.header("content-type") != "application/json")
    throw HttpError(415, "the API takes application/json");
  try {
    return io::parse_json(request.body, "the body");
  } catch (const Error& error) {
    throw HttpError(400, error.what());
  }
}

int64_t integer_in(const Json& body, const char* key, int64_t otherwise,
                   int64_t most = std::numeric_limits<int64_t>::max()) {
  if (!body.contains(key)) return otherwise;
  if (!body[key].is_number_unsigned() || body[key].get<uint64_t>() > static_cast<uint64_t>(most))
    fail("{} must be a whole number from 0 to {}", key, most);
  return body[key].get<int64_t>();
}

sphere::Values values_in(const Json& body) { return body.value("values", sphere::Values()); }

// The name is only a label: nothing is read from disk.
sphere::Source source_in(const Json& file) {
  sphere::Source source = {.name = file.at("name").get<std::string>(),
                           .text = file.at("text").get<std::string>()};
  if (source.text.size() > kMostSourceBytes)
    fail("the file has {} bytes, and the page's limit is {}", source.text.size(), kMostSourceBytes);
  return source;
}

// Writing answers.

Response json_response(const Json& json, int status = 200) {
  return {.status = status, .type = "application/json", .body = json_text(json)};
}

// The header's length in 4 bytes, the header, and the arrays, which start at a multiple of 4.
Response binary_response(const Json& header, const std::string& arrays) {
  static_assert(std::endian::native == std::endian::little);
  std::string text = json_text(header);
  text.append(-text.size() % 4, ' ');
  const auto length = static_cast<uint32_t>(text.size());
  return {.type = "application/octet-stream",
          .body = std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + text + arrays};
}

Json source_json(const LiveRun& run, const sphere::Source& source) {
  return {{"name", source.name}, {"text", source.text}, {"on_disk", run.is_on_disk(source)}};
}

Json state_json(const LiveRun& run) {
  const sphere::Simulation& simulation = run.simulation();
  const sphere::Settings& settings = simulation.settings();
  Json state = {{"revision", run.revision()},
                {"step", simulation.step()},
                {"model", source_json(run, simulation.model().source())},
                {"geometry", settings.geometry ? source_json(run, settings.geometry->source()) : Json()},
                {"device", settings.device.info().name},
                {"paused", run.paused()},
                {"speed", number_or_null(run.speed())},
                {"failure", run.failure()},
                {"plan", simulation.plan()},
                {"dispatches", simulation.dispatches()},
                {"command", command_line(simulation)},
                {"from_start", run.from_start()}};
  state.update(describe_run(simulation));
  return state;
}

Json catalog_json(const sphere::Colormap& first_colormap) {
  constexpr std::string_view kShapes = "shapes/";
  Json catalog = describe_colormaps(first_colormap);
  for (const EmbeddedFile& file : sphere_examples()) {
    const bool is_shape = file.name.starts_with(kShapes);
    catalog[is_shape ? "geometry" : "model"].push_back(
        {{"name", file.name.substr(is_shape ? kShapes.size() : 0)}, {"text", file.contents}});
  }
  return catalog;
}

Response frame_response(const LiveRun& run, double steps_per_second) {
  const sphere::Simulation& simulation = run.simulation();
  const Thinning thinning(simulation.grid(), kMostFrameColumns);
  Json header = {{"revision", run.revision()}, {"surface_revision", run.surface_revision()},
                 {"step", simulation.step()},  {"time", simulation.time()},
                 {"rate", steps_per_second},   {"lmax", simulation.grid().lmax()},
                 {"rows", thinning.rows()},    {"columns", thinning.columns()},
                 {"fields", Json::array()},    {"spectra", Json::array()}};
  std::string arrays;
  thinning.append_theta(arrays);
  for (const std::string& name : simulation.model().fields()) {
    const auto [min, max, mean] = simulation.statistics(name);
    header["fields"].push_back({{"name", name}, {"min", min}, {"max", max}, {"mean", mean}});
    thinning.append_fields(arrays, simulation.field(name));
  }
  for (const std::string& name : simulation.model().states()) {
    header["spectra"].push_back({{"name", name}});
    append_power(arrays, simulation.grid(), simulation.state(name));
  }
  return binary_response(header, arrays);
}

Response surface_response(const sphere::Simulation& simulation) {
  const Thinning thinning(simulation.grid(), kMostSurfaceColumns);
  std::string arrays;
  thinning.append_theta(arrays);
  thinning.append_fields(arrays, simulation.points());
  return binary_response({{"rows", thinning.rows()}, {"columns", thinning.columns()}}, arrays);
}

// The file is told by its name, since a change of one can bring out a mistake in the other.
Response mistake_response(const sphere::SourceError& error, const Json& body,
                          const sphere::Simulation& simulation) {
  const std::string model =
      body.contains("model") ? source_in(body["model"]).name : simulation.model().source().name;
  const Json place = {{"file", error.name == model ? "model" : "geometry"},
                      {"line", error.line},
                      {"column", error.column},
                      {"length", error.length}};
  return json_response({{"message", error.reason}, {"place", place}}, 422);
}

// The routes.

// `load` and `check` take any of "model", "geometry" (null for none) and "lmax". What they lack stays as it
// is.
void load_files(LiveRun& run, const Json& body, bool only_check) {
  const sphere::Settings& settings = run.simulation().settings();
  const sphere::Model model =
      body.contains("model") ? sphere::Model(source_in(body["model"])) : run.simulation().model();
  std::optional<sphere::Geometry> geometry = body.contains("geometry") ? std::nullopt : settings.geometry;
  if (body.contains("geometry") && !body["geometry"].is_null()) geometry.emplace(source_in(body["geometry"]));
  if (!only_check) run.load(model, geometry, integer_in(body, "lmax", settings.lmax));
}

// Runs on the session's thread. Every change is answered with the new state.
Response answer_route(std::string_view route, const Json& body, LiveRun& run, double steps_per_second) {
  if (route == "frame") return frame_response(run, steps_per_second);
  if (route == "surface") return surface_response(run.simulation());
  if (route == "load" || route == "check") {
    load_files(run, body, route == "check");
  } else if (route == "set") {
    run.set(values_in(body));
  } else if (route == "restart") {
    run.restart(integer_in(body, "seed", run.simulation().settings().seed, UINT32_MAX), values_in(body));
  } else if (route == "step") {
    run.pause(true);
    run.advance(1);
  } else if (route == "pace") {
    if (body.contains("speed"))
      run.limit_speed(body["speed"].is_null() ? std::nullopt : std::optional(body["speed"].get<double>()));
    if (body.contains("paused")) run.pause(body["paused"].get<bool>());
  } else if (route != "state") {
    throw HttpError(404, "there is no such route");
  }
  return json_response(state_json(run));
}

Response answer_api(Session& session, std::string_view route, const Json& body) {
  if (route == "frame" && !session.watch({integer_in(body, "revision", 0), integer_in(body, "step", 0)}))
    return {.status = 204};
  Response response;
  session.perform([&](LiveRun& run, double steps_per_second) {
    try {
      response = answer_route(route, body, run, steps_per_second);
    } catch (const sphere::SourceError& error) {
      response = mistake_response(error, body, run.simulation());
    }
  });
  return response;
}

}  // namespace

Handler sphere_routes(Session& session, const sphere::Colormap& first_colormap) {
  return [&session, &first_colormap, page = sphere_page()](const Request& request) {
    constexpr std::string_view kApi = "/api/";
    if (!request.path.starts_with(kApi)) return serve_file(page, request);
    const std::string route = request.path.substr(kApi.size());
    try {
      const Json body = parse_body(request);
      if (!body.is_object()) throw HttpError(400, "the API takes a JSON object");
      return route == "catalog" ? json_response(catalog_json(first_colormap))
                                : answer_api(session, route, body);
    } catch (const HttpError&) {
      throw;
    } catch (const Error& error) {
      return json_response({{"message", error.what()}}, 422);
    } catch (const Json::exception& error) {
      throw HttpError(400, error.what());
    }
  };
}

}  // namespace rondo::server
