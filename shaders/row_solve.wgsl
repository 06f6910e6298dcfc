// Two dispatches, each a product with a small matrix:
// first E = Y − A·G, then A + Δ with Δ = E·G⁺, and each workgroup's column sums of E ∘ Δ.

// Y, then A.
@group(0) @binding(4) var<storage, read> base: array<real>;
@group(0) @binding(8) var<storage, read_write> result: array<real>;
@group(0) @binding(9) var<storage, read_write> decrease: array<real>;

const SUM_OVER_FIBRES = false;
override SECOND: bool;

var<private> falls: quad;

fn take(corner: vec3<u32>, sums: square) {
    var product = sums;
    for (var r = 0u; r < 4u && corner.x + r < params.fibres; r++) {
        for (var c = 0u; c < 4u && corner.y + c < params.columns; c++) {
            let at = (corner.x + r) * params.columns + corner.y + c;
            result[at] = base[at] + select(-product[c][r], product[c][r], SECOND);
            falls[c] += cell(at) * product[c][r];
        }
    }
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
    tile_product(thread, corner);
    if SECOND {
        let seat = seat_of(thread);
        let place = (seat.lane * row_threads() + seat.row) * column_threads() + seat.column;
        for (var c = 0u; c < 4u; c++) {
            let fall = reduce(place, falls[c], column_threads());
            let column = corner.y + 4u * seat.column + c;
            if place < column_threads() && column < params.columns {
                decrease[group / params.column_tiles * params.columns + column] = fall;
            }
            workgroupBarrier();
        }
    }
}
