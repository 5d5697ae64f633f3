// The expressions that are fused into a kernel. The generator writes one struct for each.
module expr;

__exported import elements;
__exported import operations;
__exported import target;
__exported import team;

public struct Pair {
  public float4 first, second;

  public __init(float4 first = float4(0), float4 second = float4(0)) {
    this.first = first;
    this.second = second;
  }
}

// A cursor on four neighbouring columns of a [rows, columns] grid. Lanes past the last column repeat it, and
// store nothing.
public interface IExpr {
  static const uint kReductions;

  uint columns();

  // Moves to a column that 4 divides, and starts the loads. Seeking early hides their latency.
  [mutating] void seek(uint row, uint column);

  // Reduction i combines term(i) over the row. A term may use the totals before it.
  static Reduction reduction(uint i);
  uint4 term(uint i);
  [mutating] void set_total(uint i, uint bits);

  // Makes the stores, and returns the results.
  Pair evaluate(Pair inputs);
}

public bool4 live_columns(uint column, uint columns) { return column + uint4(0, 1, 2, 3) < columns; }

// The cursor's share of reduction i.
public uint partial<E : IExpr>(E cursor, uint i, uint column) {
  let live = live_columns(column, cursor.columns());
  return combine(E.reduction(i), select(live, cursor.term(i), uint4(identity(E.reduction(i)))));
}

// Runs the reductions of a row on each team. As with team_reduce, the whole workgroup calls it together.
public void reduce_row<let kTeam : uint, E : IExpr>(inout E cursor, uint row, uint thread) {
  [ForceUnroll] for (uint i = 0; i < E.kReductions; i++) {
    var total = identity(E.reduction(i));
    for (uint start = 0; start < cursor.columns(); start += kTeam * 4) {
      let column = start + thread % kTeam * 4;
      cursor.seek(row, min(column, (cursor.columns() - 1) & ~3u));
      total = combine(E.reduction(i), total, partial(cursor, i, column));
    }
    cursor.set_total(i, team_reduce<kTeam>(E.reduction(i), total, thread));
  }
}

public Pair evaluate_at<E : IExpr>(E expr, uint row, uint column, Pair inputs = Pair()) {
  var cursor = expr;
  cursor.seek(row, column);
  return cursor.evaluate(inputs);
}

// The first result at any column that 4 divides, with zeros past the row's end.
public float4 padded_result<E : IExpr>(E expr, uint row, uint column) {
  let values = evaluate_at(expr, row, min(column, (expr.columns() - 1) & ~3u)).first;
  return select(live_columns(column, expr.columns()), values, float4(0));
}
