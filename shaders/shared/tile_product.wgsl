// One workgroup's tile of P = U·W, where U is X(n) if the kernel declares SUM_OVER_FIBRES true,
// and its transpose otherwise.
//
// The threads form row_threads() × column_threads() × lanes. Each keeps 4 × 4 sums in registers.
// Where the tile is small, the lanes share out the sum, so that no thread idles.

// depth() rows of U's quads, then depth() rows of W's. Later, one quad per thread.
var<workgroup> tiles: array<quad, TILE_QUADS>;

// The extra quad after every four rows spreads a transposing store over the memory banks.
fn u_slot(term: u32, row_thread: u32) -> u32 {
    return term * row_threads() + term / 4u + row_thread;
}

fn w_slot(term: u32, column_thread: u32) -> u32 {
    return u_slot(depth(), 0u) + term * column_threads() + column_thread;
}

// The first row and column of a thread's sums, within the tile.
fn thread_corner(thread: u32) -> vec2<u32> {
    return 4u * vec2(thread / column_threads() % row_threads(), thread % column_threads());
}

// The first row and column of a workgroup's tile, and its part of the sum.
fn tile_corner(group: u32) -> vec3<u32> {
    let rest = group / params.column_tiles;
    let column = params.first_column + group % params.column_tiles * 4u * column_threads();
    return vec3(rest % params.row_tiles * 4u * row_threads(), column, rest / params.row_tiles);
}

// Whether this thread is in the first lane, which ends up with the sums.
fn holds_sums(thread: u32) -> bool {
    return thread < row_threads() * column_threads();
}

fn stage(thread: u32, corner: vec2<u32>, first: u32, end: u32) {
    for (var index = thread; index < row_threads() * depth() / 4u; index += THREADS) {
        // Neighbouring threads load neighbouring cells.
        var at = vec2(index % row_threads(), index / row_threads());
        if SUM_OVER_FIBRES != LAST_MODE {
            at = vec2(index / (depth() / 4u), index % (depth() / 4u));
        }
        let row = corner.x + 4u * at.x;
        let term = 4u * at.y;
        var by_term: square;
        if SUM_OVER_FIBRES {
            by_term = transpose(load_square(row, first + term));
        } else {
            by_term = load_square(first + term, row);
        }
        tiles[u_slot(term, at.x)] = by_term[0];
        tiles[u_slot(term + 1u, at.x)] = by_term[1];
        tiles[u_slot(term + 2u, at.x)] = by_term[2];
        tiles[u_slot(term + 3u, at.x)] = by_term[3];
    }
    for (var index = thread; index < column_threads() * depth(); index += THREADS) {
        var at = vec2(index % column_threads(), index / column_threads());
        if params.operand_after > 1u {
            at = vec2(index / depth(), index % depth());
        }
        var values = quad();
        if first + at.y < end {
            values = operand(first + at.y, corner.y + 4u * at.x);
        }
        tiles[w_slot(at.y, at.x)] = values;
    }
}

// Adds up the lanes' values as a tree. The first lane gets the total.
fn merge_lanes(thread: u32, value: quad) -> quad {
    if row_threads() * column_threads() == THREADS {
        return value;
    }
    tiles[thread] = value;
    for (var half = THREADS / 2u; half >= row_threads() * column_threads(); half /= 2u) {
        workgroupBarrier();
        if thread < half {
            tiles[thread] += tiles[thread + half];
        }
    }
    let total = tiles[thread];
    workgroupBarrier();
    return total;
}

// result[r][c] is the sum for row r and column c from this thread's corner, over the terms of
// the tile's part. `params.span`, the terms per part, is a multiple of depth().
fn tile_product(thread: u32, corner: vec3<u32>) -> square {
    let end = min((corner.z + 1u) * params.span, select(params.size, params.fibres, SUM_OVER_FIBRES));
    let own = thread_corner(thread) / 4u;
    let per_lane = row_threads() * column_threads();
    var sums = square();
    for (var first = corner.z * params.span; first < end; first += depth()) {
        stage(thread, corner.xy, first, end);
        workgroupBarrier();
        for (var term = thread / per_lane; term < depth(); term += THREADS / per_lane) {
            let u = tiles[u_slot(term, own.x)];
            let w = tiles[w_slot(term, own.y)];
            sums[0] += u.x * w;
            sums[1] += u.y * w;
            sums[2] += u.z * w;
            sums[3] += u.w * w;
        }
        workgroupBarrier();
    }
    return square(
        merge_lanes(thread, sums[0]),
        merge_lanes(thread, sums[1]),
        merge_lanes(thread, sums[2]),
        merge_lanes(thread, sums[3]),
    );
}
