// M[i, r] = Σ_f X(n)[i, f] K[f, r], where the rows of the Khatri-Rao product K are made in
// workgroup memory as they are needed. The long sum is split across workgroups.

const SUM_OVER_FIBRES = true;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
) {
    write_product(thread, group_index(id, grid));
}
