#include "plan/sites.h"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>
#include <utility>

#include "base/fail.h"
#include "plan/chains.h"
#include "plan/expr_edit.h"
#include "plan/recompute.h"
#include "plan/rounding.h"

namespace rondo::planner {
namespace {

using Kind = Value::Kind;
using Family = ProductStep::Family;
using Form = graph::Call::Form;

constexpr int kMostInstructions = 512;
// Every workgroup repeats a prologue.
constexpr int64_t kPrologueWork = 96;
// Repeating this many instructions in all takes less time than a step of their own.
constexpr int64_t kLaunchWork = 1 << 14;
// Two maps cover a rotation. More would let a chain of stencils grow exponentially.
constexpr size_t kMostMaps = 2;
constexpr size_t kMostTinySites = 4;
constexpr int64_t kHandful = 16;
// A value that is computed again has at most this many uses, which compute it this often in all.
constexpr size_t kMostRecomputingUses = 48;
constexpr int64_t kMostRecomputations = 8;
// Work of this size that needs no tuned kernel waits for its use, so that it holds no memory meanwhile.
constexpr int64_t kLeastDelayedSize = 1 << 16;

bool has_form(const View& view, Form form) {
  if (view.offset % graph::kCallAlignment != 0) return false;
  if (graph::is_contiguous(view)) return true;
  if (form != Form::Rows || view.strides.back() != 1) return false;
  for (size_t axis = 0; axis + 1 < view.shape.size(); ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] % graph::kCallAlignment != 0) return false;
  }
  return true;
}

class SiteChooser {
 public:
  SiteChooser(FlatGraph& flat, const Target& target, bool specialized)
      : flat_(flat),
        views_(flat.views),
        target_(target),
        launch_work_(specialized ? kLaunchWork : 0),
        stages_(find_stages(flat)),
        recomputations_(find_recomputations(flat, stages_)),
        overwriters_(find_overwriters(flat)),
        stored_(flat.values.size()),
        first_use_(flat.values.size(), kNone) {}

  Sites run() && {
    const int count = static_cast<int>(flat_.values.size());
    for (const FlatGraph::Result& result : flat_.results) stored_[result.value] = true;
    uses_.reserve(2 * flat_.values.size());
    for (int v = count; v-- > 0;) decide(v);
    std::ranges::sort(roots_, {}, [&](const Root& root) { return turn_of(root.value); });
    return {std::move(stages_), std::move(first_use_), std::move(uses_), std::move(sites_),
            std::move(roots_)};
  }

 private:
  const Value& value(int v) const { return flat_.values[v]; }
  // It needs no buffer, and has no inputs.
  bool is_leaf(int v) const { return value(v).kind == Kind::Constant || value(v).kind == Kind::Iota; }

  // A few elements of a huge temporary are picked first, so that the pass over all of it can overwrite it.
  bool picks_from_huge(int v) const {
    constexpr int64_t kHuge = 1 << 24;
    if (value(v).kind != Kind::Gather || launch_work_ == 0 || stages_[v].kernel == kNone) return false;
    const Value& from = value(value(v).inputs[0]);
    return from.kind != Kind::Source && from.size >= kHuge && value(v).size <= from.size / 256;
  }

  // Work comes as soon after its last tuned kernel as it can, which puts an epilogue's other operands before
  // it. What later kernels wait for goes first, and so reads a weight before the rest replaces it.
  std::tuple<int64_t, int, int> turn_of(int v) const {
    const Stage& stage = stages_[v];
    if (stage.kernel == kNone && stage.first_needed != Stage::kNever && value(v).size >= kLeastDelayedSize)
      return {stage.first_needed, 0, v};
    if (picks_from_huge(v)) return {stage.kernel, 1, kNone};
    return {stage.kernel, stage.feeds_kernel || is_kernel(value(v)) ? 1 : 2, v};
  }

  void decide(int v) {
    pending_.clear();
    for (int use = first_use_[v]; use != kNone; use = uses_[use].next) pending_.push_back(use);
    if (pending_.empty() && !stored_[v]) return;

    if (is_leaf(v)) {
      for (const int use : pending_) {
        uses_[use].inlined = sites_[uses_[use].site].role != Site::Role::Load;
        if (!uses_[use].inlined) stored_[v] = true;
      }
    } else if (!stored_[v] && should_inline(v)) {
      release_operand();
      for (const int use : pending_) expand(v, use);
    } else {
      stored_[v] = true;
    }
    if (!stored_[v]) return;
    const size_t first = sites_.size();
    open_step(v);
    for (size_t site = first; site < sites_.size(); ++site) sites_[site].owner = v;
  }

  // Whether x is a part of an array that is overwritten before the part's last use. It is set aside, or else
  // the whole array would be.
  bool outlives_its_array(const Value& x) const {
    if (x.kind != Kind::View && x.kind != Kind::Gather) return false;
    const int overwriter = overwriters_[x.inputs[0]];
    return overwriter != kNone && x.size < value(overwriter).size &&
           std::ranges::any_of(pending_, [&](int use) { return sites_[uses_[use].site].owner > overwriter; });
  }

  bool should_inline(int v) {
    const Value& x = value(v);
    if (outlives_its_array(x)) return false;
    const auto composes = [&](int use) { return views_.compose(uses_[use].map, x.view) != kNone; };
    if (x.kind == Kind::View) return std::ranges::all_of(pending_, composes);
    if (x.kind != Kind::Apply && x.kind != Kind::Reduce && x.kind != Kind::Gather) return false;
    if (stages_[v].ends_epilogue || picks_from_huge(v) || (!has_few_uses(v) && !is_worth_recomputing(v)))
      return false;
    if (x.kind == Kind::Gather &&
        (is_quantized(value(x.inputs[0]).type) || !std::ranges::all_of(pending_, composes))) {
      return false;
    }
    return std::ranges::all_of(pending_, [&](int use) { return fits(v, uses_[use]); });
  }

  // Little work on a handful of one kernel's results, such as the weights of a token's experts. A step that
  // stored it would hold up the next kernel.
  bool is_cheap_between_kernels(int v) const {
    const Stage& stage = stages_[v];
    return launch_work_ > 0 && value(v).kind != Kind::Reduce && value(v).size <= kHandful &&
           std::ssize(pending_) <= kHandful && stage.kernel != kNone && stage.feeds_kernel &&
           stage.work <= kCheapWork;
  }

  bool has_few_uses(int v) const {
    const int site = uses_[pending_[0]].site;
    if (pending_.size() <= kMostMaps && uses_[pending_.back()].site == site) return true;
    if (stages_[v].generated && stages_[v].work <= kCheapWork) return true;
    if (is_cheap_between_kernels(v)) return true;
    // A few small maps repeat cheap work rather than wait for a step that does it.
    return pending_.size() <= kMostTinySites && value(v).kind == Kind::Apply &&
           stages_[v].work <= kCheapWork && std::ranges::all_of(pending_, [&](int use) {
             const Site& other = sites_[uses_[use].site];
             return other.role == Site::Role::Root && other.size * kCheapWork * kCheapWork <= launch_work_;
           });
  }

  bool is_worth_recomputing(int v) {
    const Value& x = value(v);
    if (x.kind != Kind::Apply || pending_.size() > kMostRecomputingUses) return false;
    int64_t positions = 0;
    bool is_local = true;  // No tuned kernel runs between its uses, so nothing is held for long.
    const int64_t turn = stages_[sites_[uses_[pending_[0]].site].owner].kernel;
    numbers_.clear();
    for (const int use : pending_) {
      const Site& site = sites_[uses_[use].site];
      if (site.role != Site::Role::Root) return false;
      positions += site.size;
      is_local = is_local && stages_[site.owner].kernel == turn;
      if (std::ranges::count(numbers_, uses_[use].site) == 0) numbers_.push_back(uses_[use].site);
    }
    const int64_t sites = std::ssize(numbers_);
    if (sites == 1 && positions <= x.size) return true;  // The uses are parts of it, such as a window's.

    // Windows may overlap a little, but a stencil stores its input.
    const Recomputation& cost = recomputations_[v];
    if (!cost.possible || 2 * positions > 5 * sites * x.size || positions > kMostRecomputations * x.size)
      return false;
    return cost.is_narrow || (is_local && (sites - 1) * cost.bytes <= (sites + 1) * 4 * x.size);
  }

  bool fits(int v, const Use& use) const {
    const Value& x = value(v);
    const Site& site = sites_[use.site];
    const auto loads = std::ranges::count_if(x.operands(), [&](int input) { return !is_leaf(input); });
    if (site.role == Site::Role::Load || site.uses > kMostInstructions ||
        operands_[site.budget] - 1 + loads > target_.max_operands) {
      return false;
    }
    if (x.kind == Kind::Reduce) return !stages_[v].splits && can_reduce(x, site, views_[use.map]);
    const int64_t work = stages_[v].work;
    if (site.role == Site::Role::Prologue && work > kPrologueWork) return false;
    return site.size <= x.size || work <= kCheapWork || work * site.size <= launch_work_;
  }

  // Each row of the site must ask for one element of the reduction.
  static bool can_reduce(const Value& x, const Site& site, const View& map) {
    if (site.role == Site::Role::Plain || site.size != x.size * x.columns) return false;
    const bool has_grid = site.reduces || site.role == Site::Role::Prologue;
    return (!has_grid || site.expr.columns == x.columns) && map.strides.back() == 0 &&
           map.shape.back() % x.columns == 0;
  }

  // The pending uses no longer need a buffer for their value.
  void release_operand() {
    numbers_.clear();
    for (const int use : pending_) numbers_.push_back(sites_[uses_[use].site].budget);
    std::ranges::sort(numbers_);
    numbers_.erase(std::unique(numbers_.begin(), numbers_.end()), numbers_.end());
    for (const int budget : numbers_) --operands_[budget];
  }

  void expand(int v, int use) {
    const Value& x = value(v);
    const int site = uses_[use].site;
    const ViewId map = uses_[use].map;
    std::array<int, 3> arguments = {kNone, kNone, kNone};
    if (x.kind == Kind::View) {
      arguments[0] = request(x.inputs[0], site, views_.compose(map, x.view));
    } else if (x.kind == Kind::Gather) {
      stored_[x.inputs[0]] = true;
      ++operands_[sites_[site].budget];
      arguments[0] = request(x.inputs[1], site, map);
    } else if (x.kind == Kind::Reduce) {
      sites_[site].reduces = true;
      set_columns(site, x.columns);
      arguments[0] = request(x.inputs[0], site, views_.add(whole_rows(views_[map], x.columns)));
    } else {
      for (size_t i = 0; i < x.operands().size(); ++i) arguments[i] = request(x.inputs[i], site, map);
    }
    uses_[use].inlined = true;
    uses_[use].arguments = arguments;
  }

  // From a map to a reduction's elements, the map to the rows that they are reduced from.
  static View whole_rows(const View& map, int64_t columns) {
    View rows = narrowed(map, columns);
    for (int64_t& stride : rows.strides) stride *= columns;
    rows.offset *= columns;
    rows.shape.push_back(columns);
    rows.strides.push_back(1);
    return rows;
  }

  int request(int v, int site, ViewId map) {
    // A value with more uses than this is stored, so missing an equal use only overestimates the operands.
    constexpr int kMostSearched = kMostRecomputingUses;
    bool counted = is_leaf(v);
    int use = first_use_[v];
    for (int searched = 0; use != kNone && searched < kMostSearched; use = uses_[use].next, ++searched) {
      if (uses_[use].site == site && uses_[use].map == map) return use;
      counted = counted || sites_[uses_[use].site].budget == sites_[site].budget;
    }
    if (!counted) ++operands_[sites_[site].budget];
    return add_use(v, site, map);
  }

  int add_use(int v, int site, ViewId map) {
    ++sites_[site].uses;
    uses_.push_back({.site = site, .map = map, .next = first_use_[v]});
    first_use_[v] = static_cast<int>(uses_.size()) - 1;
    return first_use_[v];
  }

  int add_budget(int operands) {
    operands_.push_back(operands);
    return static_cast<int>(operands_.size()) - 1;
  }

  int add_site(Site::Role role, int budget, int64_t size, int64_t columns) {
    if (size > kMostPositions)
      fail("an operation on {} elements is too large; the limit is {}", size, kMostPositions);
    sites_.push_back({.role = role, .budget = budget, .size = size});
    const int site = static_cast<int>(sites_.size()) - 1;
    set_columns(site, columns);
    return site;
  }

  void set_columns(int site, int64_t columns) {
    sites_[site].expr.columns = columns;
    sites_[site].expr.rows = sites_[site].size / columns;
  }

  // A new site that computes all of value v.
  int request_whole(int v, Site::Role role, int budget, int64_t columns) {
    return request(v, add_site(role, budget, value(v).size, columns), views_.identity(value(v).size));
  }

  void open_step(int v) {
    const Value& x = value(v);
    if (x.base != kNone) stored_[x.base] = true;
    switch (x.kind) {
      case Kind::Source:
        return;
      case Kind::Extra:
        stored_[x.inputs[0]] = true;
        return;
      case Kind::Update:
        return roots_.push_back({v, open_update(x)});
      case Kind::Product:
        return roots_.push_back({v, {open_product(x)}});
      case Kind::Attention:
        return roots_.push_back({v, open_attention(v)});
      case Kind::CacheWrite:
        return roots_.push_back({v, {open_cache_write(x)}});
      case Kind::Sample:
        return roots_.push_back({v, open_sample(x)});
      case Kind::Call:
        return roots_.push_back({v, open_call(x)});
      default:
        return roots_.push_back({v, {open_map(v), kNone}});
    }
  }

  int open_map(int v) {
    const Value& x = value(v);
    const int64_t repeats = x.kind == Kind::Reduce ? x.columns : 1;
    const bool decodes = x.kind == Kind::Gather && is_quantized(value(x.inputs[0]).type);
    const int site = add_site(decodes ? Site::Role::Plain : Site::Role::Root, add_budget(1), x.size * repeats,
                              decodes ? views_[x.view].shape.back() : x.size);
    const int use = add_use(v, site, views_.add({{x.size, repeats}, {1, 0}}));
    expand(v, use);
    return use;
  }

  std::vector<int> open_update(const Value& x) {
    const int values = request_whole(x.inputs[0], Site::Role::Root, add_budget(1), value(x.inputs[0]).size);
    if (x.inputs[1] == kNone) return {values, kNone};
    return {values, request(x.inputs[1], uses_[values].site, uses_[values].map)};
  }

  // Whether a product's left side is a view whose rows, or else whose columns, are contiguous.
  bool lies_as_matrix(const Value& product) const {
    const Value& left = value(product.inputs[0]);
    if (left.kind != Kind::View || value(left.inputs[0]).type != left.type) return false;
    const std::optional<View> view = graph::reshaped(views_[left.view], product.node->inputs[0]->shape);
    return view && (view->strides[1] == 1 || view->strides[2] == 1);
  }

  // Products with one left side share its site.
  int open_product(const Value& x) {
    stored_[x.inputs[1]] = true;
    const bool chooses = x.inputs[2] != kNone;
    if (chooses) stored_[span_of(flat_, x.inputs[2]).buffer] = true;
    const bool has_prologue = target_.matmul_prologue || family_of(*x.node, target_) == Family::Matvec;
    if (!has_prologue && in_halves(x.rounding) && !lies_as_matrix(x)) stored_[x.inputs[0]] = true;
    const int64_t inner = x.node->inputs[0]->shape[2];
    const auto [entry, added] = prologues_.try_emplace({x.inputs[0], inner, has_prologue});
    if (added) {
      entry->second = request_whole(x.inputs[0], has_prologue ? Site::Role::Prologue : Site::Role::Load,
                                    add_budget(chooses ? 3 : 2), inner);
    }
    return entry->second;
  }

  std::vector<int> open_attention(int v) {
    const Value& x = value(v);
    for (int i = 1; i <= 3; ++i) stored_[span_of(flat_, x.inputs[i]).buffer] = true;
    const auto role = family_of(*x.node, target_) == Family::Matvec ? Site::Role::Prologue : Site::Role::Load;
    const bool has_sinks = x.inputs[6] != kNone;
    if (has_sinks) stored_[span_of(flat_, x.inputs[6]).buffer] = true;
    const int budget = add_budget(has_sinks ? 7 : 6);
    const int64_t width = x.node->shape[2];
    std::vector<int> uses = {request_whole(x.inputs[0], role, budget, width), kNone, kNone};
    for (int i = 0; i < 2; ++i) {
      if (x.appends) uses[1 + i] = request_whole(x.inputs[4 + i], role, budget, width);
      stored_[x.appends ? value(v + 1 + i).base : x.inputs[4 + i]] = true;
    }
    return uses;
  }

  int open_cache_write(const Value& x) {
    stored_[x.inputs[1]] = true;
    return request_whole(x.inputs[0], Site::Role::Prologue, add_budget(2), x.node->inputs[1]->shape[2]);
  }

  std::vector<int> open_sample(const Value& x) {
    stored_[span_of(flat_, x.inputs[2]).buffer] = true;
    const int scores =
        request_whole(x.inputs[0], Site::Role::Plain, add_budget(3), x.node->inputs[0]->shape[1]);
    return {scores, request(x.inputs[1], uses_[scores].site, uses_[scores].map)};
  }

  std::vector<int> open_call(const Value& x) {
    const graph::Call& call = *x.node->call;
    const auto placed = std::ssize(call.forms) - std::ranges::count(call.forms, Form::Computed);
    const int budget = add_budget(static_cast<int>(placed + std::ssize(call.results)));
    std::vector<int> uses(call.forms.size(), kNone);
    for (size_t i = 0; i < uses.size(); ++i) {
      if (call.forms[i] == Form::Computed) {
        uses[i] = request_whole(x.arguments[i], Site::Role::Plain, budget, x.node->inputs[i]->shape.back());
      } else {
        stored_[place_of(flat_, x, i).buffer] = true;
      }
    }
    return uses;
  }

  const FlatGraph& flat_;
  ViewTable& views_;
  const Target& target_;
  // Zero where kernels take their sizes at run time, so that sizes do not change what is fused.
  int64_t launch_work_;
  std::vector<Stage> stages_;
  std::vector<Recomputation> recomputations_;
  std::vector<int> overwriters_;

  std::vector<bool> stored_;
  std::vector<int> first_use_;
  std::vector<Use> uses_;
  std::deque<Site> sites_;
  // For each step, at least the buffers that it would use if nothing more were inlined.
  std::vector<int> operands_;
  std::vector<Root> roots_;
  std::map<std::tuple<int, int64_t, bool>, int> prologues_;
  std::vector<int> pending_;  // The uses of the value being decided.
  std::vector<int> numbers_;  // Scratch.
};

}  // namespace

Sites choose_sites(FlatGraph& flat, const Target& target, bool specialized) {
  return SiteChooser(flat, target, specialized).run();
}

Span span_of(const FlatGraph& flat, int v) {
  const Value& x = flat.values[v];
  if (x.kind == Kind::View && graph::is_contiguous(flat.views[x.view])) {
    const Value& whole = flat.values[x.inputs[0]];
    if (whole.type == x.type && (whole.kind == Kind::Source || whole.kind == Kind::Update)) {
      return {x.inputs[0], flat.views[x.view].offset};
    }
  }
  return {v, 0};
}

CallStep::Operand place_of(const FlatGraph& flat, const Value& call, size_t i) {
  const Shape& shape = call.node->inputs[i]->shape;
  const Value& x = flat.values[call.arguments[i]];
  if (x.kind == Kind::View && flat.values[x.inputs[0]].type == x.type) {
    const std::optional<View> view = graph::reshaped(flat.views[x.view], shape);
    if (view && has_form(*view, call.node->call->forms[i])) return {x.inputs[0], *view};
  }
  return {call.arguments[i], graph::row_major(shape)};
}

}  // namespace rondo::planner
