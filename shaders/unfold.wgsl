// U[i, f] = X(n)[i, f]. A patch passes through workgroup memory, so that neighbouring threads
// both load and store neighbouring cells.

@group(0) @binding(8) var<storage, read_write> unfolding: array<real>;

// One row of each thread's square. A spare quad per element spreads them over the memory banks.
var<workgroup> rows: array<quad, TILE_QUADS>;

fn store_rows(thread: u32, corner: vec2<u32>, values: quad) {
    let own = square_of(thread);
    rows[own.x * (column_threads() + 1u) + own.y] = values;
    workgroupBarrier();
    for (var index = thread; index < 4u * THREADS; index += THREADS) {
        let at = vec2(index / (4u * column_threads()), index % (4u * column_threads()));
        let cell = corner + vec2(4u * at.x, at.y);
        if cell.x < params.size && cell.y < params.fibres {
            unfolding[cell.x * params.fibres + cell.y] = rows[at.x + index / 4u][index % 4u];
        }
    }
    workgroupBarrier();
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
) {
    let group = group_index(id, grid);
    let corner = 4u * vec2(group % params.row_tiles * row_threads(), group / params.row_tiles * column_threads());
    let own = corner + 4u * square_of(thread);
    let values = load_square(own.x, own.y);
    store_rows(thread, corner, values[0]);
    store_rows(thread, corner + vec2(1u, 0u), values[1]);
    store_rows(thread, corner + vec2(2u, 0u), values[2]);
    store_rows(thread, corner + vec2(3u, 0u), values[3]);
}
