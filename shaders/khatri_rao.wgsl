// K[(i, j), r] = A[i, r] B[j, r], for A of `size` rows and B of `after` cells.
// A thread keeps one cell of B, and goes down `span` rows of A.

@group(0) @binding(1) var<storage, read> left: array<real>;
@group(0) @binding(2) var<storage, read> right: array<real>;
@group(0) @binding(8) var<storage, read_write> product: array<real>;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
) {
    let index = group_index(id, grid) * THREADS + thread;
    let cell = index % params.after;
    let column = cell % params.columns;
    let value = right[cell];
    let first = index / params.after * params.span;
    for (var i = first; i < min(first + params.span, params.size); i++) {
        product[i * params.after + cell] = left[i * params.columns + column] * value;
    }
}
