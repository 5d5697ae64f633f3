// Hopper's matrix products, in which a warpgroup of four subgroups multiplies [64, 16] by [16, 128] straight
// from the tiles, in the background. Without WARPGROUPS, kernels compile but must not call these.
module warpgroups;

import matrices;
import target;

public static const uint kWarpgroupThreads = 128, kWarpgroupRows = 64, kWarpgroupOutputs = 128;

// A side lies in panels of `lines` lines by 8 words, which start at multiples of 64 words. The words of a
// line are permuted, so that any eight lines cover all banks.
public uint panel_word(uint line, uint word, uint lines) {
  return (word / 8 * lines + line) * 8 + (word % 8 ^ line % 8);
}

#if WARPGROUPS
[ForceInline]
void require_prelude() {
  __requirePrelude(R"(
extern __shared__ __align__(1024) uint4 rondo_panels[];

// In 16-byte words: the start, 512 from one panel of 64 lines to the next, and 64 from eight lines to the
// next eight. The top bits ask for 128-byte swizzling.
__device__ __forceinline__ unsigned long long rondo_describe(unsigned word) {
  const unsigned start = unsigned(__cvta_generic_to_shared(rondo_panels)) / 16 + word;
  return (start | 512u << 16) | 64ull << 32 | 1ull << 62;
}

#define RONDO_SUMS8(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), \
                       "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), "+f"(d[i + 7])
#define RONDO_SUMS RONDO_SUMS8(0), RONDO_SUMS8(8), RONDO_SUMS8(16), RONDO_SUMS8(24), \
                   RONDO_SUMS8(32), RONDO_SUMS8(40), RONDO_SUMS8(48), RONDO_SUMS8(56)
#define RONDO_WGMMA(type)                                                                         \
  asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32." type "." type " {"                  \
               "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "           \
               "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, " \
               "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
               "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"   \
               "}, %64, %65, 1, 1, 1, %66, %67;"                                                  \
               : RONDO_SUMS                                                                       \
               : "l"(rondo_describe(left)), "l"(rondo_describe(right)), "n"(kLeft), "n"(kRight))

template <bool kBf16, int kLeft, int kRight>
__device__ __forceinline__ void rondo_wgmma(float* d, unsigned left, unsigned right) {
  if (kBf16) {
    RONDO_WGMMA("bf16");
  } else {
    RONDO_WGMMA("f16");
  }
}

// The compiler must not move a use of the sums across this.
__device__ __forceinline__ void rondo_pin_sums(float* d) { asm volatile("" : RONDO_SUMS : : "memory"); }
)");
}

void wgmma<let kCount : uint>(inout Sums sums[kCount], uint first, uint left, uint right, bool bf16,
                              bool left_transposed, bool right_transposed) {
  __intrinsic_asm "rondo_wgmma<$4, $5, $6>((float*)($0) + 8 * $1, $2, $3)";
}
void pin<let kCount : uint>(inout Sums sums[kCount], uint first) {
  __intrinsic_asm "rondo_pin_sums((float*)($0) + 8 * $1)";
}
void fence_tiles() { __intrinsic_asm "asm volatile(\"fence.proxy.async.shared::cta;\" : : : \"memory\")"; }
void fence_sums() { __intrinsic_asm "asm volatile(\"wgmma.fence.sync.aligned;\" : : : \"memory\")"; }
void commit() { __intrinsic_asm "asm volatile(\"wgmma.commit_group.sync.aligned;\" : : : \"memory\")"; }
void await(uint pending) {
  __intrinsic_asm "asm volatile(\"wgmma.wait_group.sync.aligned %0;\" : : \"n\"($0) : \"memory\")";
}
#else
void require_prelude() {}
void wgmma<let kCount : uint>(inout Sums sums[kCount], uint first, uint left, uint right, bool bf16,
                              bool left_transposed, bool right_transposed) {}
void pin<let kCount : uint>(inout Sums sums[kCount], uint first) {}
void fence_tiles() {}
void fence_sums() {}
void commit() {}
void await(uint pending) {}
#endif

public namespace warpgroup {

// Each thread that wrote tiles calls this before the barrier that precedes their products.
public void publish_tiles() { fence_tiles(); }

// A group of products lies between these two.
[ForceInline] public void begin() {
  require_prelude();
  fence_sums();
}
public void end() { commit(); }

// Adds to eight of the sums from `first`: each subgroup holds 16 of the rows. `left` and `right` are where
// the sides would start without the permutation. A transposed side has 64 lines along the inner axis.
[ForceInline]
public void multiply_add<let kLeftTransposed : bool, let kRightTransposed : bool, let kCount : uint>(
    inout Sums sums[kCount], uint first, uint left, uint right) {
  wgmma<kCount>(sums, first, left, right, Operand.kBf16, kLeftTransposed, kRightTransposed);
}

// Waits for all but the latest kPending groups.
public void await_products<let kPending : uint>() { await(kPending); }

// Waits for all groups. Only then may the sums be read.
[ForceInline]
public void await_sums<let kCount : uint>(inout Sums sums[kCount]) {
  await(0);
  [ForceUnroll] for (uint first = 0; first < kCount; first += 8) pin<kCount>(sums, first);
}

}
