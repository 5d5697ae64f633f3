// The nearest entries to one query, for each workgroup. Reading the entries is the cost: teams of threads
// measure a step of them at a time, and offer each to a shortlist.
module nearest;

__exported import distance_keys;
__exported import shortlist;

public enum Metric { L2, Cosine, Dot, Hamming };

public extern static const int kMetric;
public extern static const uint kTeam = 1;      // The threads that share an entry.
public extern static const uint kTeamRows = 1;  // The entries that they measure at once: at most kTeam.
public extern static const uint kQuadsAhead = 1;
public extern static const bool kReadsOnce = false;

static const Metric kBy = Metric(kMetric);
static const uint kTeams = kThreads / kTeam;
static const uint kStep = kTeams * kTeamRows;
static const uint kNoRow = 0xFFFFFFFF;
static const float kLeastLength = 1e-12;  // As in rondo/metric.h.
static const float kLongLength = 0x1p60;  // As in graph/calls/nearest.h.
static const uint kTooLong = 0xFFFFFFFF;  // No distance has this key.

float add_products(float4 a, float4 b, float sum) {
  return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum))));
}

// A thread's share of one distance.
struct Distance {
  uint bits = 0;
  float sum = 0, squares = 0;

  [mutating] void add(uint4 query, uint4 entry) {
    let q = asfloat(query);
    let e = asfloat(entry);
    let counts = countbits(query ^ entry);
    if (kBy == Metric.Hamming) bits += counts.x + counts.y + counts.z + counts.w;
    if (kBy == Metric.L2) sum = add_products(q - e, q - e, sum);
    if (kBy == Metric.Cosine || kBy == Metric.Dot) sum = add_products(q, e, sum);
    if (kBy == Metric.Cosine) squares = add_products(e, e, squares);
  }

  float length(uint thread) { return max(sqrt(team_sum<kTeam>(squares, thread)), kLeastLength); }

  uint key(float query_length, uint thread) {
    if (kBy == Metric.Hamming) return team_reduce<kTeam>(Reduction.SumInt, bits, thread);
    let total = team_sum<kTeam>(sum, thread);
    if (kBy != Metric.Cosine) return key_of(kBy == Metric.Dot ? -total : total);
    let entry_length = length(thread);
    return max(query_length, entry_length) > kLongLength ? kTooLong : key_of(1 - total / query_length / entry_length);
  }
}

// By one thread, since such vectors are rare. The first turn finds which of the two to scale down.
float long_cosine_distance(WordRows queries, uint query, WordRows entries, uint entry) {
  float product = 0;
  float2 lengths = 0;
  [loop] for (uint turn = 0; turn < 2; turn++) {
    let scales = select(lengths > kLongLength, float2(0x1p-81), float2(1));
    float3 sums = 0;
    [loop] for (uint column = 0; column < entries.width; column++) {
      let pair = asfloat(uint2(queries.word(query, column), entries.word(entry, column))) * scales;
      sums = fma(pair.xyx, pair.xyy, sums);
    }
    lengths = max(sqrt(sums.xy), kLeastLength);
    product = sums.z;
  }
  return 1 - product / lengths.x / lengths.y;
}

// The entries of a scan, by their places in it.
interface IRows {
  uint row(uint place);  // kNoRow past the last.
  uint label(uint row);
}

struct Range : IRows {
  uint first, end;

  uint row(uint place) { return first + place < end ? first + place : kNoRow; }
  uint label(uint row) { return row; }
}

struct LabelledRange : IRows {
  Range range;
  Address labels;

  uint row(uint place) { return range.row(place); }
  uint label(uint row) { return labels.load32(row * 4); }
}

static const uint kBoundsEach = 4;  // That a thread tests at once.
groupshared uint queue[kBoundsEach * kThreads];
groupshared Atomic<uint> queue_length;

struct QueuedGroups : IRows {
  uint count, entries;

  uint row(uint place) {
    let found = queue[min(place / kBoundedEntries, count - 1)] * kBoundedEntries + place % kBoundedEntries;
    return place < count * kBoundedEntries && found < entries ? found : kNoRow;
  }
  uint label(uint row) { return row; }
}

// All of the workgroup's threads call its methods together.
public struct Search {
  WordRows queries, entries;
  uint count, query, thread;
  float query_length = 1;
  bool resumes = false;
  Item after = Item(0, 0);
  public Shortlist best;

  public __init(WordRows queries, WordRows entries, uint count, uint query, uint k, uint thread) {
    this.queries = queries;
    this.entries = entries;
    this.count = count;
    this.query = query;
    this.thread = thread;
    best = Shortlist(k, thread);
    if (kBy != Metric.Cosine) return;
    var own = Distance();
    for (uint column = thread % kTeam * 4; column < queries.width; column += kTeam * 4) {
      own.add(uint4(0), queries.quad(query, column));
    }
    query_length = own.length(thread);
  }

  // Only what follows an earlier result counts.
  [mutating] public void resume(Address distances, Address labels) {
    let bits = distances.load32(query * 4);
    let label = labels.load32(query * 4);
    resumes = true;
    after = label == kNoRow ? Item.none() : Item(kBy == Metric.Hamming ? bits : key_of(asfloat(bits)), label);
  }

  // The kStep entries from place `first`.
  [mutating] void measure<R : IRows>(R from, uint first) {
    uint rows[kTeamRows];
    Distance distances[kTeamRows];
    [ForceUnroll] for (uint i = 0; i < kTeamRows; i++) {
      rows[i] = from.row(first + i * kTeams + thread / kTeam);
      distances[i] = Distance();
    }
    [loop] for (uint column = thread % kTeam * 4; column < entries.width; column += kQuadsAhead * kTeam * 4) {
      uint4 loaded[kQuadsAhead * kTeamRows];
      [ForceUnroll] for (uint i = 0; i < kQuadsAhead * kTeamRows; i++) {
        let row = min(rows[i % kTeamRows], count - 1);
        loaded[i] = entries.quad(row, column + i / kTeamRows * kTeam * 4, kReadsOnce);
      }
      [ForceUnroll] for (uint quad = 0; quad < kQuadsAhead; quad++) {
        let words = queries.quad(query, column + quad * kTeam * 4);
        [ForceUnroll] for (uint i = 0; i < kTeamRows; i++) distances[i].add(words, loaded[quad * kTeamRows + i]);
      }
    }
    // Thread i of a team offers its entry i.
    var mine = Item.none();
    [ForceUnroll] for (uint i = 0; i < kTeamRows; i++) {
      let key = distances[i].key(query_length, thread);
      if (thread % kTeam == i) mine = Item(key, rows[i]);
    }
    if (kBy == Metric.Cosine) {
      if (mine.label != kNoRow && mine.key == kTooLong) {
        mine.key = key_of(long_cosine_distance(queries, query, entries, mine.label));
      }
    }
    if (mine.label != kNoRow && mine.key <= best.last.key) {
      mine.label = from.label(mine.label);
      if (!resumes || after.precedes(mine)) best.offer(mine);
    }
    best.settle();
  }

  // Workgroups take the steps in turn, so that together they read memory in order.
  [mutating] public void among_all(uint part, uint parts) {
    let end = same_in_workgroup(count, thread);
    for (uint first = part * kStep; first < end; first += parts * kStep) measure(Range(0, count), first);
  }

  // `shares` neighbouring parts share each list.
  [mutating] public void among_lists(WordRows lists, Address starts, Address labels, uint shares, uint part,
                                     uint parts) {
    for (uint probe = part / shares; probe < lists.width; probe += parts / shares) {
      let list = same_in_workgroup(lists.word(query, probe), thread);
      if (asint(list) < 0) continue;
      let range = Range(starts.load32(list * 4), starts.load32(list * 4 + 4));
      let length = same_in_workgroup(range.end - range.first, thread);
      for (uint first = part % shares * kStep; first < length; first += shares * kStep) {
        measure(LabelledRange(range, labels), first);
      }
    }
  }

  // The groups with about the k least bounds go first. They leave a limit that few other bounds are within.
  [mutating] public void among_bounded(WordRows bounds) {
    let pivot = choose_pivot(bounds);
    let rounds = (bounds.width + kBoundsEach * kThreads - 1) / (kBoundsEach * kThreads);
    for (uint round = 0; round < 2 * rounds; round++) {
      let queued = enqueue(bounds, round % rounds * kBoundsEach * kThreads, pivot, round < rounds);
      for (uint first = 0; first < queued * kBoundedEntries; first += kStep) {
        measure(QueuedGroups(queued, count), first);
      }
    }
  }

  // A key that at least k bounds are within, and seldom many more: the k-th of the least bounds of some sets.
  [mutating] uint choose_pivot(WordRows bounds) {
    let sets = 2 * kHeldEach * kThreads;
    for (uint first = 0; first < min(sets, bounds.width); first += kThreads) {
      var least = kInfinity;
      for (uint group = first + thread; group < bounds.width; group += kBoundsEach * sets) {
        [ForceUnroll] for (uint i = 0; i < kBoundsEach; i++) {
          least = min(least, asfloat(bounds.word(query, group + i * sets < bounds.width ? group + i * sets : group)));
        }
      }
      if (first + thread < bounds.width) best.offer(Item(key_of(least), first + thread));
      best.settle();
    }
    let pivot = best.last.key;
    best.clear();
    return pivot;
  }

  // Of some groups from `first`, those on one side of the pivot that may still matter. Returns how many.
  uint enqueue(WordRows bounds, uint first, uint pivot, bool early) {
    uint keys[kBoundsEach];
    [ForceUnroll] for (uint i = 0; i < kBoundsEach; i++) {
      keys[i] = key_of(asfloat(bounds.word(query, min(first + i * kThreads + thread, bounds.width - 1))));
    }
    barrier();
    if (thread == 0) queue_length.store(0);
    barrier();
    [ForceUnroll] for (uint i = 0; i < kBoundsEach; i++) {
      let group = first + i * kThreads + thread;
      if (group < bounds.width && keys[i] <= best.last.key && (keys[i] <= pivot) == early) {
        queue[queue_length.add(1)] = group;
      }
    }
    barrier();
    return same_in_workgroup(queue_length.load(), thread);
  }
}

// The shortlists of a query's parts are items [queries, k, parts].
public void store_part(Shortlist best, Address items, uint query, uint k, uint part, uint parts, uint thread) {
  for (uint i = thread; i < k; i += kThreads) {
    items.store64(((query * k + i) * parts + part) * 8, uint2(best.at(i).key, best.at(i).label));
  }
}

// A thread offers one part's items in order, until no thread's get in.
public Shortlist merge_parts(Address items, uint query, uint k, uint parts, uint thread) {
  var best = Shortlist(k, thread);
  for (uint first = 0; first < parts; first += kThreads) {
    let part = min(first + thread, parts - 1);
    var next = items.load64((query * k * parts + part) * 8);
    for (uint i = 0; i < k; i++) {
      if (first + thread < parts) best.offer(Item(next.x, next.y));
      next = items.load64(((query * k + min(i + 1, k - 1)) * parts + part) * 8);
      if (!best.settle()) break;
    }
  }
  return best;
}

public void store_results(Shortlist best, Address distances, Address labels, uint query, uint k, uint thread) {
  for (uint i = thread; i < k; i += kThreads) {
    let item = best.at(i);
    let number = asuint(item.is_none() ? kInfinity : float_of(item.key));
    distances.store32((query * k + i) * 4, kBy == Metric.Hamming ? min(item.key, 0x7FFFFFFF) : number);
    labels.store32((query * k + i) * 4, item.label);
  }
}
