// total[j] = Σ_p parts[p, j] for `count` parts of `size` cells. A workgroup takes `columns` cells.

@group(0) @binding(1) var<storage, read> parts: array<real>;
@group(0) @binding(8) var<storage, read_write> total: array<real>;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
) {
    let cell = group_index(id, grid) * params.columns + thread % params.columns;
    var sum = real(0.0);
    if cell < params.size {
        let lanes = THREADS / params.columns;
        for (var part = thread / params.columns; part < params.count; part += lanes) {
            sum += parts[part * params.size + cell];
        }
    }
    sum = reduce(thread, sum, params.columns);
    if thread < params.columns && cell < params.size {
        total[cell] = sum;
    }
}
