// Two dispatches, each a product with a small matrix:
// first E = Y − A·G, then A + Δ with Δ = E·G⁺, and each workgroup's column sums of E ∘ Δ.

// Y, then A.
@group(0) @binding(4) var<storage, read> base: array<real>;
@group(0) @binding(8) var<storage, read_write> result: array<real>;
@group(0) @binding(9) var<storage, read_write> decrease: array<real>;

const SUM_OVER_FIBRES = false;
override SECOND: bool;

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
    var product = tile_product(thread, corner);
    let own = corner.xy + thread_corner(thread);
    var falls = quad();
    for (var r = 0u; r < 4u && own.x + r < params.fibres && holds_sums(thread); r++) {
        for (var c = 0u; c < 4u && own.y + c < params.columns; c++) {
            let at = (own.x + r) * params.columns + own.y + c;
            result[at] = base[at] + select(-product[r][c], product[r][c], SECOND);
            falls[c] += cell(at) * product[r][c];
        }
    }
    if SECOND {
        for (var c = 0u; c < 4u; c++) {
            let fall = reduce(thread, falls[c], column_threads());
            if thread < column_threads() && own.y + c < params.columns {
                decrease[group / params.column_tiles * params.columns + own.y + c] = fall;
            }
            workgroupBarrier();
        }
    }
}
