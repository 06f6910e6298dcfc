// G[i, j] = Σ_f X(n)[i, f] Y(n)[j, f]. The long sum is split across workgroups.

const SUM_OVER_FIBRES = true;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
) {
    write_product(thread, group_index(id, grid));
}
