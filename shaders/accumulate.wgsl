// target[to + c] += source[from + c] for each cell c of a box of `size` cells in `count` modes.
// The lists run from the last mode to the first; `starts` holds the two corners' offsets.

@group(0) @binding(1) var<storage, read> source: array<real>;
@group(0) @binding(8) var<storage, read_write> destination: array<real>;

override COPY: bool;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
) {
    var rest = group_index(id, grid) * THREADS + thread;
    if rest >= params.size {
        return;
    }
    var at = params.starts[0].xy;
    for (var m = 0u; m < params.count; m++) {
        let extent = params.extents[m / 4u][m % 4u];
        let strides = vec2(params.source_strides[m / 4u][m % 4u], params.target_strides[m / 4u][m % 4u]);
        at += rest % extent * strides;
        rest /= extent;
    }
    if COPY {
        destination[at.y] = source[at.x];
    } else {
        destination[at.y] += source[at.x];
    }
}
