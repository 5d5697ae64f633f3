#pragma once

#include <histedit.h>

#include <cstdio>
#include <memory>
#include <optional>
#include <string>

namespace rondo::cli {

// Reads messages from the terminal, with editing keys and a history that is kept in memory only.
class LineEditor {
 public:
  LineEditor();
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;

  // One message, without its newline. Pasted lines stay together, and a backslash at the end of a line
  // continues it. Ctrl-C gives an empty message, and the end of input gives none.
  std::optional<std::string> read();

 private:
  void show(const char* text) const;

  std::FILE* screen_;
  bool abandoned_ = false;
  std::unique_ptr<History, decltype(&history_end)> history_;
  std::unique_ptr<EditLine, decltype(&el_end)> editor_;
};

}  // namespace rondo::cli
