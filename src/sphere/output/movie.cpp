#include "sphere/output/movie.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "base/strings.h"

namespace rondo::sphere {

Movie::Movie(const std::string& path, int width, int height, int frames_per_second) {
  // Players take BT.709 for granted. Without "file:", a name could be read as an option or a protocol.
  std::vector<std::string> arguments = {// clang-format off
      "ffmpeg", "-loglevel", "error", "-y",
      "-f", "rawvideo", "-pixel_format", "rgb24", "-video_size", fmt::format("{}x{}", width, height),
      "-framerate", std::to_string(frames_per_second), "-i", "pipe:0",
      "-vf", "scale=out_color_matrix=bt709,format=yuv420p",
      "-colorspace", "bt709", "-color_primaries", "bt709", "-color_trc", "iec61966-2-1",
      "-c:v", "libx264", "-crf", "18", "-preset", "fast", "-movflags", "+faststart", "-f", "mp4", "file:" + path};
  // clang-format on
  std::vector<char*> pointers;
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);

  std::array<int, 2> ends;
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot start ffmpeg: {}", std::strerror(errno));
  frames_ = ends[1];
  messages_ = memfd_create("ffmpeg", MFD_CLOEXEC);
  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_adddup2(&streams, ends[0], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&streams, messages_, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&streams, messages_, STDERR_FILENO);
  // In a group of its own it does not get Ctrl-C, and so can take the last frame.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error = posix_spawnp(&process_, "ffmpeg", &streams, &attributes, pointers.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&streams);
  close(ends[0]);
  if (error != 0) {
    close(frames_);
    close(messages_);
    fail("MP4 files need the program ffmpeg, which cannot be started: {}", std::strerror(error));
  }
}

Movie::~Movie() {
  if (process_ != 0) {
    kill(process_, SIGKILL);
    waitpid(process_, nullptr, 0);
    close(frames_);
  }
  close(messages_);
}

void Movie::add(const Canvas& frame) {
  for (std::string_view bytes = frame.bytes(); !bytes.empty();) {
    const ssize_t written = write(frames_, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno != EINTR) {
      finish();
      fail("ffmpeg ended before the last frame");
    }
  }
}

void Movie::finish() {
  close(frames_);
  const pid_t process = std::exchange(process_, 0);
  int status = 0;
  while (waitpid(process, &status, 0) < 0 && errno == EINTR) continue;
  std::string messages(500, '\0');
  messages.resize(std::max<ssize_t>(pread(messages_, messages.data(), messages.size(), 0), 0));
  // ffmpeg 5 exits with 0 when it cannot write the end of the file.
  if (status == 0 && messages.find("Error") == std::string::npos) return;
  if (!messages.empty()) fail("ffmpeg failed: {}", trim(messages));
  if (WIFSIGNALED(status)) fail("ffmpeg was ended by signal {}", WTERMSIG(status));
  fail("ffmpeg failed with status {}", WEXITSTATUS(status));
}

}  // namespace rondo::sphere
