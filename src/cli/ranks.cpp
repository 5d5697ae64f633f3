#include "cli/ranks.h"

#include <algorithm>
#include <string>

#include "base/fail.h"

namespace rondo::cli {

void on_all_ranks(const std::function<void()>& work) {
  if (distributed::world_size() == 1) return work();
  std::string message;
  try {
    work();
  } catch (const std::bad_alloc&) {
    message = "out of memory";
  } catch (const std::exception& error) {
    message = error.what();
  }
  const std::vector<int> failed = share_with_ranks(message.empty() ? 0 : 1);
  const int64_t first = std::ranges::find(failed, 1) - failed.begin();
  if (first == std::ssize(failed)) return;
  if (first != distributed::rank()) message.clear();
  const std::vector<char> text = join_on_first_rank(std::vector(message.begin(), message.end()));
  if (distributed::rank() != 0) throw ReportedElsewhere();
  fail("{}{}", first == 0 ? "" : fmt::format("rank {}: ", first), std::string_view(text.data(), text.size()));
}

}  // namespace rondo::cli
