/* Streams a model's answer through the C library: chat MODEL PROMPT [DEVICE] */

#include <rondo/rondo_c.h>
#include <stdio.h>

static int print_piece(const char* piece, size_t size, void* stream) {
  return fwrite(piece, 1, size, stream) != size || fflush(stream) != 0;
}

int main(int argc, char** argv) {
  if (argc < 3) {
    fputs("usage: chat MODEL PROMPT [DEVICE]\n", stderr);
    return 2;
  }
  rondo_request request = rondo_default_request();
  request.max_tokens = 200;
  request.temperature = 0;
  const rondo_message question = {"user", argv[2]};

  rondo_model* model = rondo_open(argv[1], argc > 3 ? argv[3] : NULL, 0);
  const int failed = !model || rondo_chat(model, &question, 1, &request, print_piece, stdout) == RONDO_FAILED;
  if (failed) {
    fprintf(stderr, "%s\n", rondo_error());
  } else {
    putchar('\n');
  }
  rondo_close(model);
  return failed;
}
