#include "sphere/output/netcdf_file.h"

#include <fcntl.h>
#include <netcdf.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <type_traits>
#include <utility>

#include "base/fail.h"
#include "base/shared_library.h"

namespace rondo::sphere {
namespace {

const SharedLibrary& netcdf_library() try {
  // The functions used here are the same in every version.
  static const SharedLibrary library(
      {"libnetcdf.so", "libnetcdf.so.22", "libnetcdf.so.19", "libnetcdf.so.18", "libnetcdf.so.15"});
  return library;
} catch (const Error& error) {
  fail("NetCDF files need the library libnetcdf: {}", error.what());
}

#define RONDO_NETCDF(name) netcdf_library().function<decltype(name)>(#name)

void check_netcdf(int status, std::string_view subject = "") {
  if (status != NC_NOERR)
    fail("{}{}{}", subject, subject.empty() ? "" : ": ", RONDO_NETCDF(nc_strerror)(status));
}

nc_type netcdf_type(NetcdfFile::Type type) {
  return type == NetcdfFile::Type::Int ? NC_INT : type == NetcdfFile::Type::Float ? NC_FLOAT : NC_DOUBLE;
}

}  // namespace

struct NetcdfFile::Slab {
  int variable = 0;
  std::vector<size_t> start, count;
  size_t size = 1;
};

void NetcdfFile::require_library() { netcdf_library(); }

NetcdfFile::NetcdfFile(const std::string& path, Mode mode) {
  require_library();
  // The library fetches a name that looks like a URL, and rewrites one with a backslash, so it never sees
  // ours.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail("{}", std::strerror(errno));
  const std::string alias = fmt::format("/proc/self/fd/{}", descriptor);
  const int status = mode == Mode::Read ? RONDO_NETCDF(nc_open)(alias.c_str(), NC_NOWRITE, &id_)
                                        : RONDO_NETCDF(nc_create)(alias.c_str(), NC_64BIT_OFFSET, &id_);
  ::close(descriptor);
  if (mode == Mode::Read) check_netcdf(status, "it is not NetCDF, or is damaged or cut short");
  check_netcdf(status);
  if (mode == Mode::Write) RONDO_NETCDF(nc_set_fill)(id_, NC_NOFILL, nullptr);
}

NetcdfFile::~NetcdfFile() {
  if (id_ >= 0) RONDO_NETCDF(nc_abort)(id_);
}

int NetcdfFile::add_dimension(const std::string& name, int64_t size) const {
  int dimension = 0;
  check_netcdf(RONDO_NETCDF(nc_def_dim)(id_, name.c_str(), size, &dimension), name);
  return dimension;
}

int NetcdfFile::add_variable(const std::string& name, Type type, const std::vector<int>& dimensions) const {
  int variable = 0;
  check_netcdf(RONDO_NETCDF(nc_def_var)(id_, name.c_str(), netcdf_type(type),
                                        static_cast<int>(dimensions.size()), dimensions.data(), &variable),
               name);
  return variable;
}

void NetcdfFile::set_text(int variable, const char* name, std::string_view text) const {
  check_netcdf(RONDO_NETCDF(nc_put_att_text)(id_, variable, name, text.size(), text.data()), name);
}

void NetcdfFile::set_number(int variable, const char* name, Type type, double value) const {
  check_netcdf(RONDO_NETCDF(nc_put_att_double)(id_, variable, name, netcdf_type(type), 1, &value), name);
}

void NetcdfFile::end_definitions() const { check_netcdf(RONDO_NETCDF(nc_enddef)(id_)); }

NetcdfFile::Slab NetcdfFile::slab(const std::string& variable, std::optional<int64_t> record) const {
  Slab slab;
  int rank = 0;
  check_netcdf(RONDO_NETCDF(nc_inq_varid)(id_, variable.c_str(), &slab.variable), variable);
  check_netcdf(RONDO_NETCDF(nc_inq_varndims)(id_, slab.variable, &rank), variable);
  std::vector<int> dimensions(rank);
  check_netcdf(RONDO_NETCDF(nc_inq_vardimid)(id_, slab.variable, dimensions.data()), variable);
  slab.start.resize(rank);
  slab.count.resize(rank);
  for (int i = 0; i < rank; ++i)
    check_netcdf(RONDO_NETCDF(nc_inq_dimlen)(id_, dimensions[i], &slab.count[i]), variable);
  if (record) {
    if (rank == 0) fail("{} has no dimensions", variable);
    slab.start[0] = *record;
    slab.count[0] = 1;
  }
  for (const size_t count : slab.count)
    if (__builtin_mul_overflow(slab.size, count, &slab.size)) fail("{} is too large", variable);
  return slab;
}

template <typename T>
void NetcdfFile::write(const std::string& variable, const std::vector<T>& values,
                       std::optional<int64_t> record) const {
  const Slab part = slab(variable, record);
  if (values.size() != part.size) fail("{} takes {} values, not {}", variable, part.size, values.size());
  if constexpr (std::is_same_v<T, float>) {
    check_netcdf(RONDO_NETCDF(nc_put_vara_float)(id_, part.variable, part.start.data(), part.count.data(),
                                                 values.data()));
  } else {
    check_netcdf(RONDO_NETCDF(nc_put_vara_double)(id_, part.variable, part.start.data(), part.count.data(),
                                                  values.data()));
  }
}

template <typename T>
std::vector<T> NetcdfFile::read(const std::string& variable, std::optional<int64_t> record) const {
  const Slab part = slab(variable, record);
  std::vector<T> values(part.size);
  if constexpr (std::is_same_v<T, float>) {
    check_netcdf(RONDO_NETCDF(nc_get_vara_float)(id_, part.variable, part.start.data(), part.count.data(),
                                                 values.data()),
                 variable);
  } else {
    check_netcdf(RONDO_NETCDF(nc_get_vara_double)(id_, part.variable, part.start.data(), part.count.data(),
                                                  values.data()),
                 variable);
  }
  return values;
}

template void NetcdfFile::write(const std::string&, const std::vector<float>&, std::optional<int64_t>) const;
template void NetcdfFile::write(const std::string&, const std::vector<double>&, std::optional<int64_t>) const;
template std::vector<float> NetcdfFile::read(const std::string&, std::optional<int64_t>) const;
template std::vector<double> NetcdfFile::read(const std::string&, std::optional<int64_t>) const;

Shape NetcdfFile::shape(const std::string& variable) const {
  const Slab whole = slab(variable, {});
  return {whole.count.begin(), whole.count.end()};
}

bool NetcdfFile::has(const char* name) const {
  return RONDO_NETCDF(nc_inq_attid)(id_, NC_GLOBAL, name, nullptr) == NC_NOERR;
}

std::string NetcdfFile::text(const char* name) const {
  size_t length = 0;
  check_netcdf(RONDO_NETCDF(nc_inq_attlen)(id_, NC_GLOBAL, name, &length), name);
  std::string value(length, '\0');
  check_netcdf(RONDO_NETCDF(nc_get_att_text)(id_, NC_GLOBAL, name, value.data()), name);
  return value;
}

double NetcdfFile::number(const char* name) const {
  size_t length = 0;
  check_netcdf(RONDO_NETCDF(nc_inq_attlen)(id_, NC_GLOBAL, name, &length), name);
  if (length != 1) fail("{} is not one number", name);
  double value = 0;
  check_netcdf(RONDO_NETCDF(nc_get_att_double)(id_, NC_GLOBAL, name, &value), name);
  return value;
}

void NetcdfFile::sync() const { check_netcdf(RONDO_NETCDF(nc_sync)(id_)); }

void NetcdfFile::close() { check_netcdf(RONDO_NETCDF(nc_close)(std::exchange(id_, -1))); }

#undef RONDO_NETCDF

}  // namespace rondo::sphere
