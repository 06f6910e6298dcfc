// Stores each part of P = U·W as an array of before × columns × output_after.

@group(0) @binding(8) var<storage, read_write> parts: array<real>;

fn write_row(at: vec3<u32>, values: quad) {
    let rows = select(params.fibres, params.size, SUM_OVER_FIBRES);
    let first = at.z * rows * params.columns + cell_offset(at.y, at.x, params.columns, params.output_after);
    for (var c = 0u; c < 4u; c++) {
        if at.x < rows && at.y + c < params.columns {
            parts[first + c * params.output_after] = values[c];
        }
    }
}

fn take(at: vec3<u32>, sums: square) {
    let by_row = transpose(sums);
    write_row(at, by_row[0]);
    write_row(at + vec3(1u, 0u, 0u), by_row[1]);
    write_row(at + vec3(2u, 0u, 0u), by_row[2]);
    write_row(at + vec3(3u, 0u, 0u), by_row[3]);
}

fn write_product(thread: u32, group: u32) {
    if group < params.groups {
        tile_product(thread, tile_corner(group));
    }
}
