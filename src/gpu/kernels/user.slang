// What a user's kernel is written with. It defines
//
//   void run(Input<float> x, ..., Output<float> y, ..., Thread thread)
//
// with a parameter for each input and then each output: of `float` for the float types, and otherwise of `int`
// or `uint`.
module user;

__exported import expr;

public struct Thread {
  public uint index;      // Among all of the launch.
  public uint workgroup;
  public uint local;      // Within its workgroup of kThreads.
}

// All of a workgroup's threads must call these together.
public float workgroup_sum(float value, Thread thread) { return team_sum<kThreads>(value, thread.local); }
public float workgroup_max(float value, Thread thread) { return team_max<kThreads>(value, thread.local); }

public enum Stored { Word, F16, BF16, I8, U8 }

// A row-major array. The generator knows how it is stored, so the switches cost nothing.
public struct Operand {
  public Address address;
  public Stored stored;
  public uint count, rank;
  public uint sizes[8];

  uint load(uint at) {
    if (at >= count) return 0;
    switch (stored) {
      case Stored.F16: return Elements<F16>(address).load_splat(at).x;
      case Stored.BF16: return Elements<BF16>(address).load_splat(at).x;
      case Stored.I8: return Elements<I8>(address).load_splat(at).x;
      case Stored.U8: return Elements<U8>(address).load_splat(at).x;
      default: return address.load32(at * 4);
    }
  }

  void store(uint at, uint bits) {
    let live = bool4(at < count, false, false, false);
    switch (stored) {
      case Stored.F16: return Elements<F16>(address).store(at, bits, live);
      case Stored.BF16: return Elements<BF16>(address).store(at, bits, live);
      case Stored.Word: return Elements<Word>(address).store(at, bits, live);
      default: return Elements<U8>(address).store(at, bits, live);
    }
  }

  uint size(int axis) { return sizes[axis < 0 ? axis + rank : axis]; }
}

// Reading past the end gives zero.
public struct Input<T> {
  public Operand operand;

  public property uint count { get { return operand.count; } }
  public uint size(int axis) { return operand.size(axis); }
  public __subscript(uint at) -> T {
    get { return bit_cast<T>(operand.load(at)); }
  }
}

// Writing past the end does nothing. An element that no thread writes may hold anything.
public struct Output<T> {
  public Operand operand;

  public property uint count { get { return operand.count; } }
  public uint size(int axis) { return operand.size(axis); }
  public __subscript(uint at) -> T {
    get { return bit_cast<T>(operand.load(at)); }
    [nonmutating] set { operand.store(at, bit_cast<uint>(newValue)); }
  }
}
