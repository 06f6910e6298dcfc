// Y[f] = Σ_i X(n)[i, f] A[i, r], where r is the column that fibre f belongs to.
//
// A workgroup takes row_threads() fibres and `span` elements, which its column_threads() lanes
// share out. Neighbouring threads read neighbouring cells: across the fibres, or along one.

@group(0) @binding(2) var<storage, read> factor: array<real>;
@group(0) @binding(8) var<storage, read_write> parts: array<real>;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
) {
    let group = group_index(id, grid);
    if group >= params.groups {
        return;
    }
    var own = vec2(thread % row_threads(), thread / row_threads());
    if params.after == 1u {
        own = vec2(thread / column_threads(), thread % column_threads());
    }
    let part = group / params.row_tiles;
    let fibre = group % params.row_tiles * row_threads() + own.x;
    var sum = real(0.0);
    if fibre < params.fibres {
        let start = cell_offset(0u, fibre, params.size, params.after);
        let column = fibre / params.output_after % params.columns;
        let end = min((part + 1u) * params.span, params.size);
        for (var i = part * params.span + own.y; i < end; i += column_threads()) {
            sum += cell(start + i * params.after) * factor[i * params.columns + column];
        }
    }
    sum = reduce(own.y * row_threads() + own.x, sum, row_threads());
    if own.y == 0u && fibre < params.fibres {
        parts[part * params.fibres + fibre] = sum;
    }
}
