// The small operand W of a product, as a Khatri-Rao product that is never stored.

// `params.count` factors one after another, the fastest first. Factor m has `extents[m]` rows
// and begins at `starts[m]`.
@group(0) @binding(3) var<storage, read> factors: array<real>;

// W[row, column .. column + 4]. Columns past the last repeat it.
fn operand(row: u32, column: u32) -> quad {
    let columns = min(column + STEPS, vec4(params.columns - 1u));
    var product = quad(1.0);
    var rest = row;
    for (var m = 0u; m < params.count; m++) {
        let rows = params.extents[m / 4u][m % 4u];
        let at = params.starts[m / 4u][m % 4u] + rest % rows * params.columns + columns;
        product *= quad(factors[at.x], factors[at.y], factors[at.z], factors[at.w]);
        rest /= rows;
    }
    return product;
}
