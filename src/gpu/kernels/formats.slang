// Weight formats, as repack.cpp lays them out. A row is a few planes, each with an entry for every block of
// 32 weights or every 8 blocks, so that neighbouring threads make wide loads from neighbouring addresses.
module formats;

import elements;
import target;
__exported import weights;

public extern static const bool kReadOnce = false;  // No other workgroup reads the same weights.

// A block's weights are scale * (byte * kStep - kCentre) + offset, with a scale for each half.
struct Quants {
  uint4 low, high;
  float2 scales;
  float offset;
}

// Where a block lies. Planes are named by the bytes per block that come before them.
struct Place {
  Address address;
  uint row, blocks, block;

  uint4 load128(uint plane) {
    let at = row + plane * blocks + block * 16;
    return kReadOnce ? address.stream128(at) : address.load128(at);
  }
  uint2 load64(uint plane) { return address.load64(row + plane * blocks + block * 8); }
  uint load32(uint plane) { return address.load32(row + plane * blocks + block * 4); }
  uint load16(uint plane) { return address.load16(row + plane * blocks + block * 2); }
  uint super32(uint plane) { return address.load32(row + plane * blocks + block / 8 * 4); }
  uint super16(uint plane) { return address.load16(row + plane * blocks + block / 8 * 2); }
}

public interface IFormat {
  internal static float centre();
  internal static float step() { return 1; }
  internal static bool two_scales() { return false; }  // Only with no centre and no offset.
  internal static Block load(Place place);
  internal static Quants unpack(Block block);
}

static const uint kNibbles = 0x0F0F0F0F;

Block block_of(uint4 low, uint4 high, uint scales, uint factors) {
  Block block = {};
  block.low = low;
  block.high = high;
  block.scales = scales;
  block.factors = factors;
  return block;
}

Quants four_bits(Block block, float scale, float offset) {
  return { block.low & kNibbles, block.low >> 4 & kNibbles, float2(scale), offset };
}

// Bit c of each byte of the extra word tops word c of the low half, and bit 4 + c that of the high half.
Quants five_bits(Block block, float scale, float offset) {
  var quants = four_bits(block, scale, offset);
  quants.low |= uint4(block.high.x) << uint4(4, 3, 2, 1) & 0x10101010;
  quants.high |= uint4(block.high.x) >> uint4(0, 1, 2, 3) & 0x10101010;
  return quants;
}

// The scale and the offset of d * q + m, and of a K format's d * s * q - dmin * min, about the centre.
float2 affine(Block block, float centre) {
  let d_m = unpack_halves(block.factors);
  return float2(d_m.x, d_m.y + centre * d_m.x);
}
float2 affine_k(Block block, float centre) {
  let products = unpack_halves(block.factors) * float2(block.scales & 0xFF, block.scales >> 8);
  return float2(products.x, centre * products.x - products.y);
}

public struct Q4_0 : IFormat {
  static float centre() { return 8; }
  static Block load(Place at) { return block_of(at.load128(0), 0, 0, at.load16(16)); }
  static Quants unpack(Block block) { return four_bits(block, unpack_halves(block.factors).x, 0); }
}

public struct Q4_1 : IFormat {
  static float centre() { return 8; }
  static Block load(Place at) { return block_of(at.load128(0), 0, 0, at.load32(16)); }
  static Quants unpack(Block block) { return four_bits(block, affine(block, 8).x, affine(block, 8).y); }
}

public struct Q5_0 : IFormat {
  static float centre() { return 16; }
  static Block load(Place at) { return block_of(at.load128(0), at.load32(16), 0, at.load16(20)); }
  static Quants unpack(Block block) { return five_bits(block, unpack_halves(block.factors).x, 0); }
}

public struct Q5_1 : IFormat {
  static float centre() { return 16; }
  static Block load(Place at) { return block_of(at.load128(0), at.load32(16), 0, at.load32(20)); }
  static Quants unpack(Block block) { return five_bits(block, affine(block, 16).x, affine(block, 16).y); }
}

public struct Q8_0 : IFormat {
  static float centre() { return 0; }
  static Block load(Place at) { return block_of(at.load128(0), at.load128(16), 0, at.load16(32)); }
  static Quants unpack(Block block) { return { block.low, block.high, unpack_halves(block.factors).xx, 0 }; }
}

public struct Q4_K : IFormat {
  static float centre() { return 8; }
  static Block load(Place at) { return block_of(at.load128(0), 0, at.load16(16), at.super32(18)); }
  static Quants unpack(Block block) { return four_bits(block, affine_k(block, 8).x, affine_k(block, 8).y); }
}

public struct Q5_K : IFormat {
  static float centre() { return 16; }
  static Block load(Place at) {
    return block_of(at.load128(0), at.load32(16), at.load16(20), at.super32(22));
  }
  static Quants unpack(Block block) { return five_bits(block, affine_k(block, 16).x, affine_k(block, 16).y); }
}

// The six bits are in two's complement. At the top of a byte, they need no sign extension.
public struct Q6_K : IFormat {
  static float centre() { return 0; }
  override static float step() { return 0.25; }
  override static bool two_scales() { return true; }
  static Block load(Place at) {
    return block_of(at.load128(0), at.load64(16).xyxy, at.load16(24), at.super16(26));
  }
  static Quants unpack(Block block) {
    let to_top = uint4(6, 4, 2, 0);
    let low = block.low << 2 & 0x3C3C3C3C | uint4(block.high.x) << to_top & 0xC0C0C0C0;
    let high = block.low >> 2 & 0x3C3C3C3C | uint4(block.high.y) << to_top & 0xC0C0C0C0;
    let scales = float2(asint(uint2(block.scales) << uint2(24, 16)) >> 24);
    return { low, high, scales * unpack_halves(block.factors).x, 0 };
  }
}

int dot16(uint4 a, uint4 b, int sum) {
  return dot4(a.x, b.x, dot4(a.y, b.y, dot4(a.z, b.z, dot4(a.w, b.w, sum))));
}

public struct Quantized<F : IFormat> : IWeights {
  public static const uint kWidth = 32;
  public Address address;
  public uint first_row, row_bytes, blocks;

  public Block load(uint row, uint block) {
    return F.load({ address, (first_row + row) * row_bytes, blocks, block });
  }

  public static float product(Block block, Activations x) {
    let w = F.unpack(block);
    let low = dot16(w.low, x.low, 0);
    if (F.two_scales()) {
      return x.scale * F.step() * (w.scales.x * low + w.scales.y * dot16(w.high, x.high, 0));
    }
    return w.scales.x * (x.scale * F.step() * dot16(w.high, x.high, low) - F.centre() * x.sum) +
           w.offset * x.sum;
  }

  public static float4 decode(Block block, uint quad) {
    let w = F.unpack(block);
    let word = (quad < 4 ? w.low : w.high)[quad % 4];
    let bytes = asint(uint4(word) << uint4(24, 8, 16, 0)) >> 24;
    return (quad < 4 ? w.scales.x : w.scales.y) * (float4(bytes) * F.step() - F.centre()) + w.offset;
  }

  // The f16 whose bits are 0x6480 xor a signed byte is 1152 + that byte, which saves a slow conversion.
  public static uint4 decode_halves(Block block, uint octet) {
    let w = F.unpack(block);
    let half_block = octet < 2 ? w.low : w.high;
    let words = octet % 2 == 0 ? half_block.xy : half_block.zw;
    let scale = pack_halves(octet < 2 ? w.scales.xx : w.scales.yy);
    let step = pack_halves(float2(F.step()));
    let shift = pack_halves(float2(-1152 * F.step() - F.centre()));
    var pairs = words.xxyy >> uint4(0, 8, 0, 8) & 0x00FF00FF ^ 0x64806480;
    [ForceUnroll] for (int i = 0; i < 4; i++) {
      pairs[i] = fma_halves(fma_halves(pairs[i], step, shift), scale, pack_halves(float2(w.offset)));
    }
    return pairs;
  }

  // Four weights, from an element offset that 4 divides.
  public uint4 load_run(uint at) {
    return asuint(decode(load(at / 32 / blocks, at / 32 % blocks), at % 32 / 4));
  }

  public uint4 load_each(uint4 at) {
    if (is_run(at)) return load_run(at.x);
    uint4 bits = 0;
    for (int i = 0; i < 4; i++) bits[i] = load_run(at[i] & ~3u)[at[i] % 4];
    return bits;
  }
}
