#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <exception>
#include <new>

#include "cli/arguments.h"
#include "cli/output.h"

namespace {

void prepare_streams() {
  // A closed pipe or a limit on file size becomes an error from `write`.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // Otherwise the next file to be opened would take a closed stream's number, and receive our output.
  for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; ++descriptor)
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDONLY);
}

}  // namespace

int main(int argc, char** argv) {
  using namespace rondo::cli;
  prepare_streams();
  try {
    parse_arguments(argc, argv)();
    return 0;
  } catch (const OutputClosed&) {
    return 0;
  } catch (const UsageError& error) {
    report_error(error.what());
    return 2;
  } catch (const std::bad_alloc&) {
    report_error("out of memory");
  } catch (const std::exception& error) {
    report_error(error.what());
  }
  return 1;
}
