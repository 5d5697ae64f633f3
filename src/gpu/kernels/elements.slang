// Element types in memory. A kernel holds each value in 32 bits, and works on four at a time.
module elements;

import operations;
import target;

public interface IElement {
  static const uint kBytes;
  // Between the bits in memory, in the low end of each word, and the bits as they are held.
  static uint4 widen(uint4 stored);
  static uint4 narrow(uint4 held);
}

// f32, i32, u32 and i64.
public struct Word : IElement {
  public static const uint kBytes = 4;
  public static uint4 widen(uint4 stored) { return stored; }
  public static uint4 narrow(uint4 held) { return held; }
}

public struct F16 : IElement {
  public static const uint kBytes = 2;
  public static uint4 widen(uint4 stored) {
    return asuint(float4(unpack_halves(stored.x | stored.y << 16), unpack_halves(stored.z | stored.w << 16)));
  }
  public static uint4 narrow(uint4 held) {
    return split_halves(uint2(pack_halves(asfloat(held.xy)), pack_halves(asfloat(held.zw))));
  }
}

public struct BF16 : IElement {
  public static const uint kBytes = 2;
  public static uint4 widen(uint4 stored) { return stored << 16; }
  public static uint4 narrow(uint4 held) {
    return split_halves(uint2(pack_bf16(asfloat(held.xy)), pack_bf16(asfloat(held.zw))));
  }
}

public struct I8 : IElement {
  public static const uint kBytes = 1;
  public static uint4 widen(uint4 stored) { return asuint(asint(stored << 24) >> 24); }
  public static uint4 narrow(uint4 held) { return held & 0xFF; }
}

// u8 and bool.
public struct U8 : IElement {
  public static const uint kBytes = 1;
  public static uint4 widen(uint4 stored) { return stored; }
  public static uint4 narrow(uint4 held) { return held & 0xFF; }
}

public uint4 split_halves(uint2 words) {
  return uint4(words.x & 0xFFFF, words.x >> 16, words.y & 0xFFFF, words.y >> 16);
}

public float4 round_to_f16(float4 x) { return asfloat(F16.widen(nearest_halves(x))); }
public float4 round_to_bf16(float4 x) { return asfloat(BF16.widen(BF16.narrow(asuint(x)))); }

public bool is_run(uint4 at) { return at.x % 4 == 0 && all(at == at.x + uint4(0, 1, 2, 3)); }

// A buffer of elements. Offsets count elements.
public struct Elements<T : IElement> {
  Address address;

  public __init(Address address) { this.address = address; }

  uint load_one(uint at) {
    if (T.kBytes == 1) return address.load8(at);
    return T.kBytes == 2 ? address.load16(at * 2) : address.load32(at * 4);
  }

  void store_one(uint at, uint bits) {
    if (T.kBytes == 1) address.store8(at, bits);
    if (T.kBytes == 2) address.store16(at * 2, bits);
    if (T.kBytes == 4) address.store32(at * 4, bits);
  }

  // Four neighbours, from an offset that 4 divides.
  public uint4 load_run(uint at) {
    if (T.kBytes == 1) return T.widen(uint4(address.load32(at)) >> uint4(0, 8, 16, 24) & 0xFF);
    return T.kBytes == 2 ? T.widen(split_halves(address.load64(at * 2))) : address.load128(at * 4);
  }

  public uint4 load_splat(uint at) { return T.widen(uint4(load_one(at))); }

  public uint4 load(uint4 at) {
    return T.widen(uint4(load_one(at.x), load_one(at.y), load_one(at.z), load_one(at.w)));
  }

  // For offsets that are not known until the kernel runs.
  public uint4 load_any(uint4 at) { return is_run(at) ? load_run(at.x) : load(at); }

  public void store_run(uint at, uint4 held) {
    let bits = T.narrow(held);
    if (T.kBytes == 1) address.store32(at, bits.x | bits.y << 8 | bits.z << 16 | bits.w << 24);
    if (T.kBytes == 2) address.store64(at * 2, bits.xz | bits.yw << 16);
    if (T.kBytes == 4) address.store128(at * 4, bits);
  }

  public void store(uint4 at, uint4 held, bool4 live) {
    let bits = T.narrow(held);
    [ForceUnroll] for (int i = 0; i < 4; i++) {
      if (live[i]) store_one(at[i], bits[i]);
    }
  }

  public void store_part_of_run(uint at, uint4 held, bool4 live) {
    if (all(live)) {
      store_run(at, held);
    } else {
      store(at + uint4(0, 1, 2, 3), held, live);
    }
  }

  public void store_any(uint4 at, uint4 held, bool4 live) {
    if (is_run(at) && all(live)) {
      store_run(at.x, held);
    } else {
      store(at, held, live);
    }
  }
}
