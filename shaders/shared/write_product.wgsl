// Stores each part of P = U·W as an array of before × columns × output_after.

@group(0) @binding(8) var<storage, read_write> parts: array<real>;

fn write_product(thread: u32, group: u32) {
    if group >= params.groups {
        return;
    }
    let corner = tile_corner(group);
    var sums = tile_product(thread, corner);
    if !holds_sums(thread) {
        return;
    }
    let rows = select(params.fibres, params.size, SUM_OVER_FIBRES);
    let own = corner.xy + thread_corner(thread);
    let part = corner.z * rows * params.columns;
    for (var r = 0u; r < 4u && own.x + r < rows; r++) {
        let first = part + cell_offset(own.y, own.x + r, params.columns, params.output_after);
        for (var c = 0u; c < 4u && own.y + c < params.columns; c++) {
            parts[first + c * params.output_after] = sums[r][c];
        }
    }
}
