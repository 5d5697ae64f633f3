#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rondo/shape.h"

namespace rondo::sphere {

// A NetCDF file, through a libnetcdf that is loaded on first use. Errors give the library's reason alone.
//
// New files have the classic format with 64-bit offsets. Every reader knows it, and one whose writer was
// killed is valid up to the last `sync`.
class NetcdfFile {
 public:
  enum class Mode : uint8_t { Read, Write };
  enum class Type : uint8_t { Int, Float, Double };
  static constexpr int kGlobal = -1;  // In place of a variable, for the file's own attributes.

  // Throws Error if the library is missing.
  static void require_library();

  // The file exists already, also to Write.
  NetcdfFile(const std::string& path, Mode mode);
  NetcdfFile(const NetcdfFile&) = delete;
  NetcdfFile& operator=(const NetcdfFile&) = delete;
  ~NetcdfFile();

  // Size 0 is the dimension of the records, which grows.
  int add_dimension(const std::string& name, int64_t size) const;
  int add_variable(const std::string& name, Type type, const std::vector<int>& dimensions) const;
  void set_text(int variable, const char* name, std::string_view text) const;
  void set_number(int variable, const char* name, Type type, double value) const;
  void end_definitions() const;

  // A whole variable, or with `record`, that index of its first dimension. T is float or double, and is
  // converted.
  template <typename T>
  void write(const std::string& variable, const std::vector<T>& values,
             std::optional<int64_t> record = {}) const;
  template <typename T>
  std::vector<T> read(const std::string& variable, std::optional<int64_t> record = {}) const;

  Shape shape(const std::string& variable) const;
  // The file's own attributes.
  bool has(const char* name) const;
  std::string text(const char* name) const;
  double number(const char* name) const;

  void sync() const;
  void close();

 private:
  struct Slab;
  Slab slab(const std::string& variable, std::optional<int64_t> record) const;

  int id_ = -1;
};

}  // namespace rondo::sphere
