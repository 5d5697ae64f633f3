#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rondo/error.h"
#include "rondo/sphere.h"

// Model files: `init` and `step`, in a part of MATLAB's language (docs/sphere-language.md).
namespace rondo::sphere {

struct Source {
  static Source read(const std::string& path);

  std::string name;  // For messages.
  std::string text;  // That of a parsed file is UTF-8, with line feeds.
};

// A mistake in a file. what() gives the name, line and column, the reason, and the line itself with a mark.
class SourceError : public Error {
 public:
  // Lines and columns count from 1, and columns and the length count characters.
  SourceError(const Source& source, int64_t line, int64_t column, int64_t length, std::string reason);

  std::string name;
  int64_t line;
  int64_t column;
  int64_t length;
  std::string reason;
};

struct Parameter {
  std::string name;
  std::optional<double> value;  // The default.
  std::optional<double> minimum;
  std::optional<double> maximum;
  std::string description;
  bool constant = false;  // It shapes the plan, as a loop's bound does, so a new value compiles again.
  // Where it is first an argument, or 0 if it is none.
  int64_t line = 0;
  int64_t column = 0;
};

using Values = std::map<std::string, double>;

struct Preset {
  std::string name;
  Values values;
};

// What a function's arguments are bound to. Any tensor may have the leading axes of a batch.
struct Arguments {
  Grid grid;
  Device device;
  // A parameter is taken from `scalars`, or else from `constants`, or else is its default.
  Values constants;
  // A parameter is [] or [batch], a spectrum [..., nlm, 2] and a field [..., nlat, nphi].
  std::map<std::string, Tensor> scalars;
  std::map<std::string, Tensor> spectra;
  std::map<std::string, Tensor> fields;
  // The field of `randnfun3` for a wavelength, on the surface.
  std::function<Tensor(double wavelength)> random_field;
  // For `rand` and `randn` in `step`. Each call gives another field of standard normal values, which is new
  // in each step.
  std::function<Tensor()> fresh_noise;
  uint32_t seed = 1;  // For `rand` and `randn` in `init`, which draw on the host.
};

// What `init` or `step` returns, by the names of Model::states and Model::fields.
struct Outputs {
  std::map<std::string, Tensor> states;
  std::map<std::string, Tensor> fields;
};

// A parsed model. Its functions are ordinary tensor code, so they can be compiled and differentiated.
class Model {
 public:
  explicit Model(Source source);

  const Source& source() const;
  const std::vector<std::string>& states() const;
  const std::vector<std::string>& fields() const;
  const std::vector<Parameter>& parameters() const;
  const std::vector<Preset>& presets() const;
  // The arguments that are no states or parameters and do not follow from the grid, such as `noise` and `t`.
  const std::vector<std::string>& inputs() const;
  // Of the polynomial that the grid must analyse without aliasing.
  int64_t degree() const;

  Outputs init(const Arguments& arguments) const;
  Outputs step(const Arguments& arguments) const;

 private:
  struct Parsed;
  std::shared_ptr<const Parsed> parsed_;
};

// A parsed file that defines `[gx, gy, gz] = shape(theta, phi, ...)`.
class Geometry {
 public:
  struct Points {
    std::vector<double> x, y, z;  // [nlat, nphi]
  };

  explicit Geometry(Source source);

  const Source& source() const;
  const std::vector<Parameter>& parameters() const;

  // Runs on the host, in f64. Parameters without a value here take their defaults.
  Points evaluate(const Grid& grid, const Values& values = {}) const;

 private:
  struct Parsed;
  std::shared_ptr<const Parsed> parsed_;
};

}  // namespace rondo::sphere
