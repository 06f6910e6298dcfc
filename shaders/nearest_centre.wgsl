// score[i, k] = biases[k] − 2 Σ_f X(n)[i, f] C(n)[k, f] for one tile of clusters from
// `first_column` on. The scores stay in registers: only each element's standing is stored.

@group(0) @binding(4) var<storage, read> biases: array<real>;
@group(0) @binding(5) var<storage, read> current: array<u32>;
// Per element: the best score, the second best, its current cluster's, and the best cluster.
@group(0) @binding(8) var<storage, read_write> standings: array<quad>;

const SUM_OVER_FIBRES = true;

// The four parts of a standing, each for this thread's four elements.
var<private> standing: square;

// Of equal scores, the lower cluster's wins.
fn merged(a: square, b: square) -> square {
    let wins = (b[0] < a[0]) | ((b[0] == a[0]) & (b[3] < a[3]));
    let second = min(min(a[1], b[1]), max(a[0], b[0]));
    return square(min(a[0], b[0]), second, a[2] + b[2], select(a[3], b[3], wins));
}

fn enter(k: u32, products: quad, own: vec4<u32>) {
    if k < params.columns {
        let scores = biases[k] - 2.0 * products;
        let entry = square(scores, quad(HUGE), select(quad(), scores, own == vec4(k)), quad(real(k)));
        standing = merged(standing, entry);
    }
}

fn take(at: vec3<u32>, products: square) {
    let elements = min(at.x + STEPS, vec4(params.size - 1u));
    let own = vec4(current[elements.x], current[elements.y], current[elements.z], current[elements.w]);
    enter(at.y, products[0], own);
    enter(at.y + 1u, products[1], own);
    enter(at.y + 2u, products[2], own);
    enter(at.y + 3u, products[3], own);
}

fn store(element: u32, values: quad) {
    if element < params.size {
        standings[element] = values;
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
    let seat = seat_of(thread);
    standing = square(quad(HUGE), quad(HUGE), quad(), quad());
    tile_product(thread, corner);
    for (var half = row_threads() * column_threads() / 2u; half >= row_threads(); half /= 2u) {
        standing = merged(standing, partner_value(seat, half, standing));
    }
    let first = corner.x + 4u * seat.row;
    if seat.lane > 0u || seat.column > 0u || first >= params.size {
        return;
    }
    if params.first_column > 0u {
        let at = min(first + STEPS, vec4(params.size - 1u));
        let earlier = square(standings[at.x], standings[at.y], standings[at.z], standings[at.w]);
        standing = merged(transpose(earlier), standing);
    }
    let by_element = transpose(standing);
    store(first, by_element[0]);
    store(first + 1u, by_element[1]);
    store(first + 2u, by_element[2]);
    store(first + 3u, by_element[3]);
}
