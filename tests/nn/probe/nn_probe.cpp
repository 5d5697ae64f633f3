// nn_probe IN OUT: for each layer named in the checkpoint IN, which gives it a "state" and "inputs", writes
// to OUT its "initial" state, its "output" from the given state, and its "final" state.

#include <cstdio>
#include <map>

#include "rondo/error.h"
#include "rondo/nn.h"
#include "rondo/serialize.h"

namespace rondo {
namespace {

using Inputs = std::vector<Tensor>;

struct Probed {
  std::shared_ptr<nn::Module> module;
  std::function<Tensor(const Inputs&)> run;
};

template <typename M, typename Run>
Probed probed(M module, Run run) {
  auto owned = std::make_shared<M>(std::move(module));
  return {owned, [owned, run](const Inputs& inputs) { return run(*owned, inputs); }};
}

std::map<std::string, Probed> probed_layers() {
  using namespace nn;
  const auto plain = [](const Layer& layer, const Inputs& x) { return layer(x[0]); };
  const auto steps = [](const Recurrent& layer, const Inputs& x) { return layer(x[0]).output; };
  const auto cell = [](const RecurrentCell& layer, const Inputs& x) { return layer(x[0], layer(x[0])).h; };
  const auto attend = [](const MultiheadAttention& layer, const Inputs& x) {
    return layer(x[0], x[1], x[2]);
  };
  const auto decode = [](const TransformerDecoder& layer, const Inputs& x) { return layer(x[0], x[1]); };
  const auto scan = [](const MinGRU& layer, const Inputs& x) { return layer(x[0]).output; };
  return {
      {"cnn", probed(Sequential(Conv2d(4, 32, 3, {.padding = {1}, .groups = 2}), BatchNorm2d(32), ReLU(),
                                MaxPool2d(2), GroupNorm(4, 32), AvgPool2d(2), AdaptiveAvgPool2d(1, 2),
                                Flatten(), Linear(64, 40)),
                     plain)},
      {"signal", probed(Sequential(Conv1d(4, 32, 5, {.stride = {2}}), BatchNorm1d(32), MaxPool1d(2),
                                   AvgPool1d(2), AdaptiveMaxPool1d(2)),
                        plain)},
      {"tokens", probed(Sequential(Embedding(20, 16, 3), LayerNorm(16), GELU(), RMSNorm(16), SiLU(), ELU(),
                                   Tanh(), LeakyReLU(), Mish(), Hardswish(), Softplus(), Hardsigmoid(),
                                   Hardshrink(), Sigmoid(), Softmax(1), LogSoftmax(2)),
                        plain)},
      {"attention", probed(MultiheadAttention(16, 2, {.add_bias_kv = true, .kdim = 8, .vdim = 12}), attend)},
      {"encoder",
       probed(TransformerEncoder(
                  16, 2, 2, {.dim_feedforward = 24, .dropout = 0, .batch_first = true, .norm_first = true},
                  true),
              plain)},
      {"decoder",
       probed(TransformerDecoder(16, 2, 2, {.dim_feedforward = 24, .dropout = 0, .bias = false}), decode)},
      {"rnn", probed(RNN(8, 16, {.batch_first = true}), steps)},
      {"gru", probed(GRU(8, 16, {.num_layers = 2, .bias = false}), steps)},
      {"lstm", probed(LSTM(8, 16, {.num_layers = 2, .bidirectional = true, .proj_size = 12}), steps)},
      {"rnn_cell", probed(RNNCell(8, 16), cell)},
      {"gru_cell", probed(GRUCell(8, 16), cell)},
      {"lstm_cell", probed(LSTMCell(8, 16), cell)},
      {"lora_linear", probed(LoRALinear(Linear(32, 24), {.r = 4, .alpha = 6}), plain)},
      {"lora_embedding", probed(LoRAEmbedding(Embedding(20, 16), {.r = 4, .alpha = 6}), plain)},
      {"min_gru", probed(MinGRU(8, 16), scan)},
      {"experts",
       probed(Sequential(Whitening(16), RoPE(), Residual(MixtureOfExperts(16, 5, {.top_k = 2}))), plain)},
  };
}

State probe_layers(const State& cases) {
  const std::map<std::string, Probed> layers = probed_layers();
  State results = State::dict();
  for (const State::Key& name : cases.keys()) {
    const Probed& layer = layers.at(to_string(name));
    const State own = layer.module->state_dict();
    State initial = State::dict();
    for (const State::Key& key : own.keys()) initial.set(key, own[key].tensor().clone());
    layer.module->load_state_dict(cases[name]["state"]);
    Inputs inputs;
    for (const State& input : cases[name]["inputs"].items()) inputs.push_back(input.tensor());
    results.set(name, {{"initial", initial}, {"output", layer.run(inputs)}, {"final", own}});
  }
  return results;
}

}  // namespace
}  // namespace rondo

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  rondo::save(rondo::probe_layers(rondo::load(argv[1])), argv[2]);
} catch (const rondo::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
