// Fourier transforms of signals in memory. The first stage loads its terms and the last stores them, each a
// pair at a time.
module fft;

__exported import expr;
__exported import fourier;

// An array of pairs. Each of the two kinds is used for loads or for stores, never both.
public interface IPairs {
  float2 load(uint at);
  void store(uint at, float2 pair);
}

public struct StoredPairs : IPairs {
  public Address address;
  public float2 load(uint at) { return asfloat(address.load64(at * 8)); }
  public void store(uint at, float2 pair) { address.store64(at * 8, asuint(pair)); }
}

// An expression with two columns.
public struct FusedPairs<E : IExpr> : IPairs {
  public E expr;
  public float2 load(uint at) { return evaluate_at(expr, at, 0).first.xy; }
  public void store(uint at, float2 pair) { evaluate_at(expr, at, 0, Pair(pair.xyyy)); }
}

public interface IFactors {
  float2 apply(float2 term, uint j, uint column);
}

public struct Scale : IFactors {
  public float scale;
  public float2 apply(float2 term, uint j, uint column) { return term * scale; }
}

// A table [kLength, width], whose columns each serve `repeats` of the signals'.
public struct FactorTable : IFactors {
  public float scale;
  public Address table;
  public uint width, repeats;

  public float2 apply(float2 term, uint j, uint column) {
    return times(term * scale, asfloat(table.load64((j * width + column / repeats) * 8)));
  }
}

// One of the signals of [outer, terms, inner] pairs. Those past the last repeat it, and store nothing.
public struct Column<P : IPairs, F : IFactors> : IReader, IWriter {
  public static const bool kReadsShared = false;
  public static const bool kWritesShared = false;

  P pairs;
  F factors;
  uint first, stride, column, terms;
  bool live;

  public __init(P pairs, F factors, uint terms, uint inner, uint signal, uint signals) {
    this.pairs = pairs;
    this.factors = factors;
    this.terms = terms;
    let chosen = min(signal, signals - 1);
    column = chosen % inner;
    first = chosen / inner * terms * inner + column;
    stride = inner;
    live = signal < signals;
  }

  bool has(uint j) { return terms >= kLength || j < terms; }

  public float2 read(uint j) {
    if (!has(j)) return float2(0);
    return factors.apply(pairs.load(first + j * stride), j, column);
  }

  public void write(uint j, float2 term) {
    if (live && has(j)) pairs.store(first + j * stride, factors.apply(term, j, column));
  }
}

public Column<P, F> column_of<P : IPairs, F : IFactors>(P pairs, F factors, uint terms, uint inner,
                                                        uint signal, uint signals) {
  return Column<P, F>(pairs, factors, terms, inner, signal, signals);
}
