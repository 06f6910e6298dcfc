// U[i, f] = X(n)[i, f]. Each thread turns a square in its registers, so that both the loads and
// the stores of a workgroup cover whole cache lines.

@group(0) @binding(8) var<storage, read_write> unfolding: array<real>;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
) {
    let group = group_index(id, grid);
    let corner = vec2(group % params.row_tiles * row_threads(), group / params.row_tiles * column_threads());
    let own = 4u * (corner + square_of(thread));
    var values = load_square(own.x, own.y);
    for (var e = 0u; e < 4u && own.x + e < params.size; e++) {
        for (var f = 0u; f < 4u && own.y + f < params.fibres; f++) {
            unfolding[(own.x + e) * params.fibres + own.y + f] = values[e][f];
        }
    }
}
