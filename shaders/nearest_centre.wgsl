// score[i, k] = biases[k] − 2 Σ_f X(n)[i, f] C(n)[k, f] for one tile of clusters from
// `first_column` on. The scores stay in the workgroup: only each element's standing is stored.

@group(0) @binding(4) var<storage, read> biases: array<real>;
@group(0) @binding(5) var<storage, read> current: array<u32>;
// Per element: the best score, the second best, its current cluster's, and the best cluster.
@group(0) @binding(8) var<storage, read_write> standings: array<quad>;

const SUM_OVER_FIBRES = true;

fn update_standing(element: u32, first_slot: u32) {
    var standing = quad(HUGE, HUGE, 0.0, 0.0);
    if params.first_column > 0u {
        standing = standings[element];
    }
    let own = current[element];
    for (var c = 0u; c < min(4u * column_threads(), params.columns - params.first_column); c++) {
        let k = params.first_column + c;
        let score = biases[k] - 2.0 * tiles[first_slot + c / 4u][c % 4u];
        if score < standing.x {
            standing = quad(score, standing.x, standing.z, real(k));
        } else {
            standing.y = min(standing.y, score);
        }
        standing.z = select(standing.z, score, k == own);
    }
    standings[element] = standing;
}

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
    let corner = tile_corner(group);
    var products = tile_product(thread, corner);
    for (var r = 0u; r < 4u; r++) {
        tiles[thread] = products[r];
        workgroupBarrier();
        let element = corner.x + 4u * thread + r;
        if thread < row_threads() && element < params.size {
            update_standing(element, thread * column_threads());
        }
        workgroupBarrier();
    }
}
