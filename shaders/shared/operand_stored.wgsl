// The small operand W of a product, stored as before × columns × operand_after.

@group(0) @binding(3) var<storage, read> stored: array<real>;

// W[row, column .. column + 4]. Columns past the last repeat it.
fn operand(row: u32, column: u32) -> quad {
    let columns = min(column + STEPS, vec4(params.columns - 1u));
    let at = cell_offset(0u, row, params.columns, params.operand_after) + columns * params.operand_after;
    return quad(stored[at.x], stored[at.y], stored[at.z], stored[at.w]);
}
