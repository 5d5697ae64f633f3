// Lets the oracle tests reach the weight formats, the readers and the hub:
//   dequantize TYPE, quantize TYPE   from standard input to standard output
//   tensors PATH                     a line "NAME TYPE SHAPE SIZE" for each tensor, then its bytes
//   unpack bitnet|mxfp4|gguf PATH    the f32 values of w, w_blocks and w_scales, or w; BitNet's scale is 0.25
//   metadata PATH                    a line "KEY=VALUE" for each key
//   resolve MODEL [no-weights]       the path; progress goes to standard error

#include <fmt/core.h>

#include <cstdio>
#include <vector>

#include "base/formats.h"
#include "io/gguf.h"
#include "io/hub.h"
#include "io/packed_weights.h"
#include "io/safetensors.h"
#include "rondo/error.h"

namespace rondo {
namespace {

void write(std::span<const std::byte> bytes) {
  if (!bytes.empty()) std::fwrite(bytes.data(), 1, bytes.size(), stdout);
}

void convert(bool encode, DType type) {
  // One byte in, since blocks in a file need not be aligned.
  const std::string padded = " " + read_file("/dev/stdin");
  const auto input = std::as_bytes(std::span(padded)).subspan(1);
  if (encode) {
    std::vector<float> values(input.size() / sizeof(float));
    dequantize(DType::F32, input, values);
    std::vector<std::byte> bytes(byte_size(type, std::ssize(values)));
    quantize(type, values, bytes);
    write(bytes);
  } else {
    std::vector<float> values(input.size() / block_bytes(type) * block_size(type));
    dequantize(type, input, values);
    write(std::as_bytes(std::span(values)));
  }
}

void print_tensors(const std::string& path) {
  const io::StoredTensors tensors =
      path.ends_with(".gguf") ? io::Gguf(path).tensors() : io::read_safetensors(path);
  for (const io::StoredTensor& tensor : tensors.all()) {
    fmt::print("{}\t{}\t{}\t{}\n", tensor.name, name(tensor.type), to_string(tensor.shape),
               tensor.bytes.size());
    write(tensor.bytes);
  }
}

void unpack(const std::string& layout, const std::string& path) {
  const io::StoredTensors file = layout == "gguf" ? io::Gguf(path).tensors() : io::read_safetensors(path);
  const io::StoredTensor tensor = layout == "gguf" ? file.at("w")
                                  : layout == "bitnet"
                                      ? io::packed_bitnet(file.at("w"), 0.25F)
                                      : io::packed_mxfp4(file.at("w_blocks"), file.at("w_scales"));
  std::vector<float> values(numel(tensor.shape));
  std::vector<std::byte> bytes(byte_size(tensor.type, std::ssize(values)));
  tensor.read_rows(0, bytes);
  dequantize(tensor.type, bytes, values);
  fmt::print("{}\t{}\n", name(tensor.type), to_string(tensor.shape));
  write(std::as_bytes(std::span(values)));
}

void print_metadata(const std::string& path) {
  const io::Gguf file(path);
  for (const auto& [key, value] : file.metadata()) fmt::print("{}={}\n", key, value.describe());
}

void resolve(const std::string& model, bool weights) {
  const auto report = [](const io::DownloadProgress& progress) {
    fmt::print(stderr, "progress {} {} {}\n", progress.file, progress.received, progress.total);
  };
  fmt::print("{}", io::resolve_model(model, {weights, report}));
}

}  // namespace
}  // namespace rondo

int main(int argc, char** argv) try {
  const std::string command = argc >= 3 ? argv[1] : "";
  if (command == "quantize" || command == "dequantize") {
    rondo::convert(command == "quantize", rondo::parse_dtype(argv[2]));
  } else if (command == "tensors") {
    rondo::print_tensors(argv[2]);
  } else if (command == "unpack" && argc == 4) {
    rondo::unpack(argv[2], argv[3]);
  } else if (command == "metadata") {
    rondo::print_metadata(argv[2]);
  } else if (command == "resolve") {
    rondo::resolve(argv[2], argc == 3);
  } else {
    return 2;
  }
} catch (const rondo::Error& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 1;
}
