// A stable merge sort. A thread sorts a few items in registers, a workgroup merges those in shared memory,
// and later dispatches merge the workgroups' tiles. Each merge drops what can no longer be among the first,
// so top-k does less work at every level.
module sort;

__exported import expr;

static const uint kItems = 8;  // For each thread.
static const uint kTile = kThreads * kItems;
static const uint kTopBit = 0x80000000;

public struct Item {
  public uint key;
  public uint tag;  // Twice the column, and the element's sign, which the key of a zero loses.
}

Item last_item() { return Item(0xFFFFFFFF, 0xFFFFFFFF); }

// Between an element's bits and an item. `flipped` turns signed or descending keys into unsigned, ascending
// ones.
public struct Keys {
  public uint floats, flipped;

  Item item(uint bits, uint column) {
    let magnitude = bits & ~kTopBit;
    let number = bits == magnitude ? kTopBit + magnitude : kTopBit - magnitude;
    let ordered = magnitude > 0x7F800000 ? 0xFFFFFFFF : number;
    return Item((floats != 0 ? ordered : bits) ^ flipped, column << 1 | bits >> 31);
  }

  uint bits(Item item) {
    let ordered = item.key ^ flipped;
    if (floats == 0) return ordered;
    return (ordered >= kTopBit ? ordered - kTopBit : kTopBit - ordered) | item.tag << 31;
  }
}

public interface IItems {
  // From a column that kItems divides. Those past the row's end are last_item().
  void load(uint row, uint column, out Item items[kItems]);
}

public struct ComputedItems<E : IExpr> : IItems {
  public E expr;
  public Keys keys;

  public void load(uint row, uint column, out Item items[kItems]) {
    [ForceUnroll] for (uint quad = 0; quad < kItems; quad += 4) {
      let bits = asuint(evaluate_at(expr, row, min(column + quad, (expr.columns() - 1) & ~3u)).first);
      [ForceUnroll] for (uint i = 0; i < 4; i++) {
        let at = column + quad + i;
        let item = keys.item(bits[i], at);
        items[quad + i] = at < expr.columns() ? item : last_item();
      }
    }
  }
}

// Rows of items that an earlier dispatch left. kItems divides their length.
public struct StoredItems : IItems {
  public Address address;
  public uint length;

  public void load(uint row, uint column, out Item items[kItems]) {
    [ForceUnroll] for (uint i = 0; i < kItems; i += 2) {
      var words = uint4(0xFFFFFFFF);
      if (column < length) words = address.load128((row * length + column + i) * 8);
      items[i] = Item(words.x, words.y);
      items[i + 1] = Item(words.z, words.w);
    }
  }

  uint key(uint row, uint column) { return address.load32((row * length + column) * 8); }
  uint2 words(uint row, uint column) { return address.load64((row * length + column) * 8); }
}

// Rows of `length` items for a later dispatch, or else of the final values and their columns.
public struct Destination {
  public Address values, columns;
  public uint length, is_final;
  public Keys keys;

  void store(uint row, uint column, Item item) {
    if (column >= length) return;
    let at = row * length + column;
    if (is_final == 0) {
      values.store64(at * 8, uint2(item.key, item.tag));
    } else {
      values.store32(at * 4, keys.bits(item));
      columns.store32(at * 4, item.tag >> 1);
    }
  }
}

// The padding spreads neighbouring threads' runs over the banks. A merge may look one item past the end.
groupshared uint2 tile[kTile + kTile / 16 + 1];

uint padded(uint i) { return i + i / 16; }

Item tile_item(uint i) {
  let words = tile[padded(i)];
  return Item(words.x, words.y);
}

void share(Item items[kItems], uint thread) {
  [ForceUnroll] for (uint i = 0; i < kItems; i++) {
    tile[padded(thread * kItems) + i] = uint2(items[i].key, items[i].tag);
  }
}

void order(inout Item a, inout Item b) {
  let swaps = or(b.key < a.key, and(b.key == a.key, b.tag < a.tag));
  let first = swaps ? b : a;
  b = swaps ? a : b;
  a = first;
}

// Batcher's odd-even network.
void sort_items(inout Item v[kItems]) {
  [ForceUnroll] for (uint i = 0; i < 8; i += 4) {
    order(v[i], v[i + 1]);
    order(v[i + 2], v[i + 3]);
    order(v[i], v[i + 2]);
    order(v[i + 1], v[i + 3]);
    order(v[i + 1], v[i + 2]);
  }
  [ForceUnroll] for (uint i = 0; i < 4; i++) order(v[i], v[i + 4]);
  order(v[2], v[4]);
  order(v[3], v[5]);
  [ForceUnroll] for (uint i = 1; i < 7; i += 2) order(v[i], v[i + 1]);
}

// The items from `offset` on in the merge of the tile's runs [first, middle) and [middle, end).
void merge_items(uint first, uint middle, uint end, uint offset, out Item items[kItems]) {
  uint low = offset - min(offset, end - middle), high = min(offset, middle - first);
  while (low < high) {
    let taken = (low + high) / 2;
    let more = tile[padded(first + taken)].x <= tile[padded(middle + offset - 1 - taken)].x;
    low = more ? taken + 1 : low;
    high = more ? high : taken;
  }
  uint left = first + low, right = middle + offset - low;
  var a = tile_item(left);
  var b = tile_item(right);
  [ForceUnroll] for (uint i = 0; i < kItems; i++) {
    let from_left = or(right >= end, and(left < middle, a.key <= b.key));
    items[i] = from_left ? a : b;
    left += from_left ? 1 : 0;
    right += from_left ? 0 : 1;
    let next = tile_item(from_left ? left : right);
    a = from_left ? next : a;
    b = from_left ? b : next;
  }
}

// Each row is `pieces` pieces of 2^span_bits items, and a tile is as many pieces as fit. This sorts each
// piece, and stores its first 2^kept_bits items.
public void sort_pieces<I : IItems>(I from, Destination to, uint rows, uint pieces, uint span_bits,
                                    uint kept_bits, uint workgroup, uint thread) {
  let first_piece = workgroup * (kTile >> span_bits);
  let offset = thread * kItems;
  let piece = min(first_piece + (offset >> span_bits), rows * pieces - 1);
  Item items[kItems];
  from.load(piece / pieces, (piece % pieces << span_bits) + (offset & ((1u << span_bits) - 1)), items);
  sort_items(items);
  share(items, thread);
  barrier();

  // The runs stay packed at the front of the tile, so whole subgroups fall idle as items are dropped.
  uint count = kTile, run_bits = 3;
  for (uint covered = 3; covered < span_bits; covered++) {
    let run = 1u << run_bits;
    if (run_bits < kept_bits) {
      run_bits++;
    } else {
      count /= 2;
    }
    let first = (offset >> run_bits) * 2 * run;
    let within = offset & ((1u << run_bits) - 1);
    if (offset < count) merge_items(first, first + run, first + 2 * run, within, items);
    barrier();
    if (offset < count) share(items, thread);
    barrier();
  }

  for (uint i = thread; i < count; i += kThreads) {
    let owner = first_piece + (i >> kept_bits);
    if (owner < rows * pieces)
      to.store(owner / pieces, (owner % pieces << kept_bits) + (i & ((1u << kept_bits) - 1)), tile_item(i));
  }
}

groupshared uint splits[2];

// Rows of whole tiles hold sorted runs, one every `run` items, each cut off after `kept`. This writes one
// tile of the merge of two neighbours.
public void merge_runs(StoredItems from, Destination to, uint run, uint kept, uint workgroup, uint thread) {
  let row = workgroup / (from.length / kTile);
  let start = workgroup % (from.length / kTile) * kTile;
  let offset = start % (2 * run);
  if (offset >= kept) return;
  let left = start - offset;
  let right = min(left + run, from.length);
  let left_count = min(right - left, kept);
  let right_count = min(min(run, kept), from.length - right);

  // Two teams find how many items come from the left before the tile's start and its end. A thread's probe
  // costs a trip to memory, so a team makes many at once.
  static const uint kProbes = 32;
  let outputs = offset + (thread < kProbes ? 0 : kTile);
  let high = thread < 2 * kProbes ? min(outputs, left_count) : 0;
  uint taken = outputs - min(outputs, right_count), step = 1;
  while (step * kProbes < min(run, kept)) step *= kProbes;
  for (; step > 0; step /= kProbes) {
    let probe = taken + (thread % kProbes + 1) * step - 1;
    var more = false;
    if (probe < high) more = from.key(row, left + probe) <= from.key(row, right + outputs - 1 - probe);
    taken += step * team_reduce<kProbes>(Reduction.SumInt, more ? 1 : 0, thread);
  }
  if (thread == 0 || thread == kProbes) splits[thread / kProbes] = taken;
  barrier();

  let middle = splits[1] - splits[0];
  let left_first = left + splits[0];
  let right_first = right + offset - splits[0];
  [ForceUnroll] for (uint i = 0; i < kTile; i += kThreads) {
    let at = i + thread;
    tile[padded(at)] = from.words(row, at < middle ? left_first + at : right_first + at - middle);
  }
  barrier();
  Item items[kItems];
  merge_items(0, middle, kTile, thread * kItems, items);
  barrier();
  share(items, thread);
  barrier();
  for (uint i = thread; i < kTile; i += kThreads) to.store(row, start + i, tile_item(i));
}
