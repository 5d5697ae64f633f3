#include "rondo/synapses.h"

#include <cmath>

#include "rondo/scan.h"
#include "snn/trains.h"
#include "tensor/operands.h"

namespace rondo::snn {
namespace {

using namespace functional;

// h[t] = factor[t] * h[t - 1] + term[t], in f32. One step is element-wise work, which joins its neighbours.
Tensor decaying_sum(std::string_view op, const Operand& factor, const Tensor& term, const Tensor& state) {
  check_floats(op, {term}, {factor.tensor(), state});
  check_broadcasts(op, "the decay", factor.tensor(), term.shape());
  check_broadcasts(op, "the state", state, step_shape(term));
  if (term.size(0) == 1) return state.defined() ? widened(factor) * widen(state) + term : term;
  return linear_scan(tensor_from(factor, DType::F32, term.device()), term, 0, widen(state));
}

double kept_per_step(std::string_view op, std::string_view what, double tau) {
  if (!(tau >= 0)) fail("{}: {} is {}, but must not be negative", op, what, tau);
  return tau == 0 ? 0 : std::exp(-1 / tau);
}

Tensor apply_batch_norm(const Tensor& x, const BatchNormState& norm, bool training, const Operand& momentum) {
  return batch_norm(x, norm.running_mean, norm.running_var, norm.weight, norm.bias, training, momentum,
                    norm.epsilon);
}

}  // namespace

Tensor spike_trace(const Tensor& spikes, const Operand& decay, const Tensor& state) {
  check_train("spike_trace", spikes);
  if (decay.is_number()) check_fraction("spike_trace", "the decay", decay.number());
  return decaying_sum("spike_trace", decay, widen(spikes), state).to(spikes.dtype());
}

Tensor synapse_filter(const Tensor& spikes, const Operand& inverse_tau, const Tensor& state) {
  check_train("synapse_filter", spikes);
  if (inverse_tau.is_number()) check_fraction("synapse_filter", "1 / tau", inverse_tau.number());
  const Tensor s = widen(spikes);
  return decaying_sum("synapse_filter", 1 - (1 - s) * widened(inverse_tau), s, state).to(spikes.dtype());
}

// Given the spikes, u is linear in its past, and given u, so is the depletion. That makes two scans.
Released short_term_plasticity(const Tensor& spikes, const ShortTermOptions& options,
                               const ShortTermState& state) {
  constexpr std::string_view kOp = "short_term_plasticity";
  check_train(kOp, spikes);
  check_fraction(kOp, "the utilization", options.utilization);
  const double u_kept = kept_per_step(kOp, "tau_facilitation", options.tau_facilitation);
  const double depletion_kept = kept_per_step(kOp, "tau_depression", options.tau_depression);

  const Tensor rise = options.utilization * widen(spikes);
  const Tensor u = decaying_sum(kOp, u_kept * (1 - rise), rise, state.facilitation);
  const Tensor used = u * widen(spikes);
  const Tensor depletion = decaying_sum(kOp, depletion_kept * (1 - used), used, state.depletion);
  const Tensor first =
      state.depletion.defined() ? widen(state.depletion) : zeros({}, DType::F32, spikes.device());
  const Tensor before = cat({first.expand(step_shape(spikes)).unsqueeze(0), depletion.slice(0, 0, -1)});
  const DType type = spikes.dtype();
  return {(used * (1 - depletion_kept * before)).to(type),
          {u.select(0, -1).to(type), depletion.select(0, -1).to(type)}};
}

Tensor spiking_attention(const Tensor& query, const Tensor& key, const Tensor& value, double scale) {
  check_floats("spiking_attention", {query, key, value});
  if (query.dim() < 2 || key.dim() < 2 || value.dim() < 2 || query.size(-1) != key.size(-1) ||
      key.size(-2) != value.size(-2)) {
    fail(
        "spiking_attention: expected [..., queries, width], [..., keys, width] and [..., keys, out], got {}, "
        "{} and {}",
        to_string(query.shape()), to_string(key.shape()), to_string(value.shape()));
  }
  const auto batch_of = [](const Tensor& x) { return ending_in(x.shape(), 2, {}); };
  broadcast_shapes("spiking_attention", broadcast_shapes("spiking_attention", batch_of(query), batch_of(key)),
                   batch_of(value));
  const int64_t queries = query.size(-2), keys = key.size(-2), width = key.size(-1), out = value.size(-1);
  const Tensor key_columns = key.transpose(-2, -1);
  // Scaling the first product keeps the second within f16 wherever the result is.
  if (width * out * (queries + keys) <= queries * keys * (width + out))
    return matmul(query, matmul(key_columns, value) * scale);
  return matmul(matmul(query, key_columns) * scale, value);
}

Tensor seq_to_ann_forward(const Tensor& x, const std::function<Tensor(const Tensor&)>& layer) {
  check_rank("seq_to_ann_forward", x, 2, kAnyRank, "[steps, batch, ...]");
  const Tensor y = layer(x.flatten(0, 1));
  if (y.dim() == 0 || y.size(0) != x.size(0) * x.size(1)) {
    fail("seq_to_ann_forward: the layer must keep the batch axis, but made {} of the steps of {}",
         to_string(y.shape()), to_string(x.shape()));
  }
  Shape shape = y.shape();
  shape[0] = x.size(1);
  shape.insert(shape.begin(), x.size(0));
  return y.reshape(shape);
}

Tensor temporal_batch_norm(const Tensor& x, const BatchNormState& norm, bool training,
                           const Operand& momentum, const Tensor& scale) {
  check_train("temporal_batch_norm", x, 3, "[steps, batch, channels, ...]");
  check_shape("temporal_batch_norm", "a scale for each step", scale, {x.size(0)});
  const Tensor y = apply_batch_norm(x.flatten(0, 1), norm, training, momentum).reshape(x.shape());
  return scale.defined() ? (y * along_axis(scale, 0, x.dim())).to(x.dtype()) : y;
}

Tensor batch_norm_through_time(const Tensor& x, const BatchNormState& norm, bool training,
                               const Operand& momentum) {
  constexpr std::string_view kOp = "batch_norm_through_time";
  check_train(kOp, x, 3, "[steps, batch, channels, ...]");
  for (const Tensor& vector : {norm.running_mean, norm.running_var, norm.weight, norm.bias})
    check_shape(kOp, "a value for each step and channel", vector, {x.size(0) * x.size(2)});
  const Tensor by_sample = x.transpose(0, 1);
  return apply_batch_norm(by_sample.flatten(1, 2), norm, training, momentum)
      .reshape(by_sample.shape())
      .transpose(0, 1);
}

}  // namespace rondo::snn
