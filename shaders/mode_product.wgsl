// Y(n)[r, f] = Σ_i A[i, r] X(n)[i, f]. The sum is split across workgroups if the fibres are few.

const SUM_OVER_FIBRES = false;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
) {
    write_product(thread, group_index(id, grid));
}
