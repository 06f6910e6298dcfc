// K[(i, j, …), r] = A[i, r] B[j, r] ⋯, with `fibres` rows. A thread makes four columns of a row.

@group(0) @binding(8) var<storage, read_write> product: array<real>;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
) {
    let index = group_index(id, grid) * THREADS + thread;
    let row = index / params.column_tiles;
    if row >= params.fibres {
        return;
    }
    let column = index % params.column_tiles * 4u;
    let values = operand(row, column);
    for (var c = 0u; c < 4u && column + c < params.columns; c++) {
        product[row * params.columns + column + c] = values[c];
    }
}
