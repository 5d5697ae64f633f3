// Weighted selection by a workgroup, without sorting: the largest key such that the items from it on weigh at
// least a quota. Weights are integers, so their sums have no order, and their total is below 2^32.
module selection;

import target;
import team;

public struct Quota {
  public uint amount;
  public float share;  // Of the total, on top of `amount`.

  uint of(uint total) { return max(min(amount + uint(share * total), total), 1); }
}

groupshared uint2 own_items[kThreads];

// For one item in each of the first `count` threads.
public uint select_among_threads(uint key, uint weight, uint count, Quota quota, uint thread) {
  barrier();
  own_items[thread] = uint2(key, thread < count ? weight : 0);
  barrier();
  uint total = 0, from_own = 0;
  for (uint first = 0; first < count; first += 8) {
    [ForceUnroll] for (uint i = 0; i < 8; i++) {
      let item = own_items[first + i];
      total += item.y;
      from_own += item.x >= key ? item.y : 0;
    }
  }
  return team_reduce<kThreads>(Reduction.MaxUint, thread < count && from_own >= quota.of(total) ? key : 0,
                               thread);
}

// Any number of items, four at a time.
public interface IItems {
  uint quads();
  void get(uint quad, out uint4 keys, out uint4 weights);
}

groupshared Atomic<uint> fine_bins[256];
groupshared uint coarse_bins[16];

// The highest of 16 bins at which the sum from the top reaches `missing`, which is left with what that bin
// must supply.
uint descend(uint bins[16], inout uint missing) {
  uint digit = 15;
  [ForceUnroll] for (uint i = 15; i > 0; i--) {
    if (digit == i && bins[i] < missing) {
      missing -= bins[i];
      digit--;
    }
  }
  return digit;
}

// One pass over the items for each byte of the keys.
public uint radix_select<Items : IItems>(Items items, Quota quota, uint thread) {
  uint prefix = 0, missing = 0;
  for (int shift = 24; shift >= 0; shift -= 8) {
    barrier();
    for (uint bin = thread; bin < 256; bin += kThreads) fine_bins[bin].store(0);
    barrier();
    for (uint quad = thread; quad < items.quads(); quad += kThreads) {
      uint4 keys, weights;
      items.get(quad, keys, weights);
      [ForceUnroll] for (int i = 0; i < 4; i++) {
        if (weights[i] > 0 && keys[i] >> shift >> 8 == prefix) {
          fine_bins[keys[i] >> shift & 0xFF].add(weights[i]);
        }
      }
    }
    barrier();
    if (thread < 16) {
      uint sum = 0;
      for (uint i = 0; i < 16; i++) sum += fine_bins[thread * 16 + i].load();
      coarse_bins[thread] = sum;
    }
    barrier();

    uint bins[16];
    uint total = 0;
    [ForceUnroll] for (uint i = 0; i < 16; i++) {
      bins[i] = coarse_bins[i];
      total += bins[i];
    }
    if (shift == 24) missing = quota.of(total);
    let coarse = descend(bins, missing);
    [ForceUnroll] for (uint i = 0; i < 16; i++) bins[i] = fine_bins[coarse * 16 + i].load();
    prefix = prefix << 8 | coarse << 4 | descend(bins, missing);
  }
  return prefix;
}
