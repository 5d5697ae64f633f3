#pragma once

#include <sys/types.h>

#include <string>

#include "sphere/output/canvas.h"

namespace rondo::sphere {

// H.264 in MP4, through the ffmpeg on the PATH. The process must ignore SIGPIPE.
class Movie {
 public:
  // Throws Error if ffmpeg is missing. The sides are even.
  Movie(const std::string& path, int width, int height, int frames_per_second);
  Movie(const Movie&) = delete;
  Movie& operator=(const Movie&) = delete;
  ~Movie();

  void add(const Canvas& frame);
  // Without this, the file is not whole.
  void finish();

 private:
  int frames_ = -1;    // The pipe to ffmpeg.
  int messages_ = -1;  // A file in memory, with all that it has printed.
  pid_t process_ = 0;
};

}  // namespace rondo::sphere
