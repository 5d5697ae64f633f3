#include "cli/line_editor.h"

#include <termios.h>
#include <unistd.h>

#include <cerrno>
#include <clocale>
#include <new>

namespace rondo::cli {
namespace {

constexpr int kHistoryLines = 1000;

// Once asked, a terminal puts marks around pasted text (xterm's "bracketed paste").
constexpr const char* kMarkPastes = "\x1B[?2004h";
constexpr const char* kStopMarkingPastes = "\x1B[?2004l";
constexpr const wchar_t* kPasteBegin = L"\\e[200~";  // In libedit's notation.
constexpr std::wstring_view kPasteEnd = L"\x1B[201~";

unsigned char insert_paste(EditLine* editor, wint_t /*key*/) {
  std::wstring text;
  wchar_t previous = 0;
  for (wchar_t character = 0; !text.ends_with(kPasteEnd); previous = character) {
    if (el_wgetc(editor, &character) != 1) return CC_ERROR;
    if (character != L'\n' || previous != L'\r') text += character == L'\r' ? L'\n' : character;
  }
  text.resize(text.size() - kPasteEnd.size());
  el_winsertstr(editor, text.c_str());
  return CC_REFRESH;
}

unsigned char abandon_line(EditLine* editor, wint_t /*key*/) {
  void* abandoned = nullptr;
  el_get(editor, EL_CLIENTDATA, &abandoned);
  *static_cast<bool*>(abandoned) = true;
  return CC_EOF;
}

// A signal that came between two of libedit's reads would be lost, whereas a key waits to be read. libedit
// restores the terminal after each line.
void make_ctrl_c_a_key() {
  termios settings = {};
  if (tcgetattr(STDIN_FILENO, &settings) != 0) return;
  settings.c_cc[VINTR] = _POSIX_VDISABLE;
  tcsetattr(STDIN_FILENO, TCSANOW, &settings);
}

const char* first_prompt(EditLine* /*editor*/) { return "> "; }
const char* continuation_prompt(EditLine* /*editor*/) { return ". "; }

}  // namespace

LineEditor::LineEditor()
    : screen_(isatty(STDOUT_FILENO) != 0 ? stdout : stderr),
      history_(history_init(), history_end),
      editor_(nullptr, el_end) {
  // Under the plain C locale, which containers start in, libedit would drop all but ASCII.
  std::setlocale(LC_CTYPE, "C.UTF-8");
  editor_.reset(el_init("rondo", stdin, screen_, stderr));
  if (!history_ || !editor_) throw std::bad_alloc();

  HistEvent event;
  history(history_.get(), &event, H_SETSIZE, kHistoryLines);
  history(history_.get(), &event, H_SETUNIQUE, 1);
  el_set(editor_.get(), EL_HIST, history, history_.get());
  el_set(editor_.get(), EL_EDITOR, "emacs");
  el_set(editor_.get(), EL_SIGNAL, 1);
  el_set(editor_.get(), EL_BIND, "^W", "ed-delete-prev-word", nullptr);
  el_set(editor_.get(), EL_BIND, "^R", "em-inc-search-prev", nullptr);
  el_set(editor_.get(), EL_BIND, "\\e[3~", "ed-delete-next-char", nullptr);
  el_set(editor_.get(), EL_BIND, "\\e[1~", "ed-move-to-beg", nullptr);
  el_set(editor_.get(), EL_BIND, "\\e[4~", "ed-move-to-end", nullptr);
  el_set(editor_.get(), EL_BIND, "\\e[1;5D", "ed-prev-word", nullptr);
  el_set(editor_.get(), EL_BIND, "\\e[1;5C", "em-next-word", nullptr);
  el_wset(editor_.get(), EL_ADDFN, L"insert-paste", L"Insert pasted text", insert_paste);
  el_wset(editor_.get(), EL_BIND, kPasteBegin, L"insert-paste", nullptr);
  el_set(editor_.get(), EL_CLIENTDATA, &abandoned_);
  el_wset(editor_.get(), EL_ADDFN, L"abandon-line", L"Drop the line", abandon_line);
  el_wset(editor_.get(), EL_BIND, L"^C", L"abandon-line", nullptr);
  el_source(editor_.get(), nullptr);
}

void LineEditor::show(const char* text) const {
  if (isatty(fileno(screen_)) == 0) return;
  std::fputs(text, screen_);
  std::fflush(screen_);
}

std::optional<std::string> LineEditor::read() {
  std::string message;
  for (auto* prompt = first_prompt;; prompt = continuation_prompt) {
    el_set(editor_.get(), EL_PROMPT, prompt);
    // libedit would show the prompt first, and keys typed just then would be echoed twice.
    el_set(editor_.get(), EL_PREP_TERM, 1);
    make_ctrl_c_a_key();
    abandoned_ = false;
    show(kMarkPastes);
    int size = 0;
    const char* line = el_gets(editor_.get(), &size);
    const bool interrupted = abandoned_ || (size < 0 && errno == EINTR);
    show(kStopMarkingPastes);
    if (line == nullptr) {
      show("\n");
      return interrupted ? std::optional<std::string>("") : std::nullopt;
    }
    message += line;
    if (!message.ends_with("\\\n")) break;
    message.erase(message.size() - 2, 1);
  }
  if (message.ends_with('\n')) message.pop_back();
  HistEvent event;
  if (!message.empty()) history(history_.get(), &event, H_ENTER, message.c_str());
  return message;
}

}  // namespace rondo::cli
