// The expressions of a kernel that serves several operands, chosen by number.
module operands;

__exported import expr;

public interface IOperands {
  static const uint kCount;

  // Runs an operand's expression at one place, with `input`, and returns its result.
  float4 evaluate(uint operand, uint row, uint column, float4 input);
  // The same in two rows, whose loads start together.
  Pair evaluate_rows(uint operand, uint2 rows, uint column, Pair inputs);
}

public struct NoOperands : IOperands {
  public static const uint kCount = 0;
  public float4 evaluate(uint operand, uint row, uint column, float4 input) { return float4(0); }
  public Pair evaluate_rows(uint operand, uint2 rows, uint column, Pair inputs) { return Pair(); }
}

public struct Operands<E : IExpr, Rest : IOperands> : IOperands {
  public static const uint kCount = 1 + Rest.kCount;
  public E first;
  public Rest rest;

  public float4 evaluate(uint operand, uint row, uint column, float4 input) {
    if (Rest.kCount > 0 && operand > 0) return rest.evaluate(operand - 1, row, column, input);
    return evaluate_at(first, row, column, Pair(input)).first;
  }

  public Pair evaluate_rows(uint operand, uint2 rows, uint column, Pair inputs) {
    if (Rest.kCount > 0 && operand > 0) return rest.evaluate_rows(operand - 1, rows, column, inputs);
    var upper = first;
    var lower = first;
    upper.seek(rows.x, column);
    lower.seek(rows.y, column);
    let result = upper.evaluate(Pair(inputs.first)).first;
    return Pair(result, lower.evaluate(Pair(inputs.second)).first);
  }
}

public Operands<E, Rest> operands_of<E : IExpr, Rest : IOperands>(E first, Rest rest) {
  return Operands<E, Rest>(first, rest);
}
