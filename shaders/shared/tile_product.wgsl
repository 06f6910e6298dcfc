// One workgroup's tile of P = U·W, where U is X(n) if the kernel declares SUM_OVER_FIBRES true,
// and its transpose otherwise. The kernel also declares `take`, which gets the sums.
//
// The threads form row_threads() × column_threads() × lanes(). Each reads squares of U straight
// into registers, where it keeps 4 × 4·WIDTH sums. W passes through workgroup memory. The lanes
// share out the terms, four at a time.

override WIDTH = 1u;

// depth() rows of W's quads. Later, the squares that threads pass on.
var<workgroup> tiles: array<quad, TILE_QUADS>;

struct Seat {
    row: u32,
    column: u32,
    lane: u32,
}

fn lanes() -> u32 {
    return THREADS / (row_threads() * column_threads());
}

// Neighbouring threads read neighbouring cells: along the sum, or across it.
fn seat_of(thread: u32) -> Seat {
    if SUM_OVER_FIBRES != LAST_MODE {
        let rest = thread / lanes();
        return Seat(rest / column_threads(), rest % column_threads(), thread % lanes());
    }
    let rest = thread / column_threads();
    return Seat(rest % row_threads(), thread % column_threads(), rest / row_threads());
}

// The extra quad after every four rows spreads the lanes over the memory banks.
fn w_slot(term: u32, column_quad: u32) -> u32 {
    return term * WIDTH * column_threads() + term / 4u + column_quad;
}

// The first row and column of a workgroup's tile, and its part of the sum.
fn tile_corner(group: u32) -> vec3<u32> {
    let rest = group / params.column_tiles;
    let column = params.first_column + group % params.column_tiles * 4u * WIDTH * column_threads();
    return vec3(rest % params.row_tiles * 4u * row_threads(), column, rest / params.row_tiles);
}

// The rows of W from `first` on, with zeros from `end` to the next multiple of 4.
fn stage(thread: u32, column: u32, first: u32, end: u32) {
    let across = WIDTH * column_threads();
    let down = min(depth(), (end - first + 3u) / 4u * 4u);
    for (var index = thread; index < across * down; index += THREADS) {
        let at = vec2(index % across, index / across);
        let values = operand(min(first + at.y, end - 1u), column + 4u * at.x);
        tiles[w_slot(at.y, at.x)] = select(quad(), values, first + at.y < end);
    }
}

// result[t][r] = U[row + r, term + t].
fn load_terms(row: u32, term: u32) -> square {
    if SUM_OVER_FIBRES {
        return transpose(load_square(row, term));
    }
    return load_square(term, row);
}

fn plus_outer(sums: square, u: quad, w: quad) -> square {
    return square(sums[0] + u * w.x, sums[1] + u * w.y, sums[2] + u * w.z, sums[3] + u * w.w);
}

// Adds the four terms whose first quad of W is at `slot`.
fn plus_terms(sums: square, u: square, slot: u32) -> square {
    let step = WIDTH * column_threads();
    var total = plus_outer(sums, u[0], tiles[slot]);
    total = plus_outer(total, u[1], tiles[slot + step]);
    total = plus_outer(total, u[2], tiles[slot + 2u * step]);
    return plus_outer(total, u[3], tiles[slot + 3u * step]);
}

// One level of a tree over the seats: first over the lanes, then over the columns. Each of the
// first `half` seats gets the value of its partner among the next `half`.
fn partner_value(seat: Seat, half: u32, value: square) -> square {
    let place = (seat.lane * column_threads() + seat.column) * row_threads() + seat.row;
    let slots = place % half + STEPS * half;
    workgroupBarrier();
    if place / half == 1u {
        tiles[slots.x] = value[0];
        tiles[slots.y] = value[1];
        tiles[slots.z] = value[2];
        tiles[slots.w] = value[3];
    }
    workgroupBarrier();
    return square(tiles[slots.x], tiles[slots.y], tiles[slots.z], tiles[slots.w]);
}

// Adds up the lanes' sums number `index`, and has the first lane take them.
fn finish(seat: Seat, corner: vec3<u32>, index: u32, sums: square) {
    var total = sums;
    for (var half = THREADS / 2u; half >= row_threads() * column_threads(); half /= 2u) {
        total += partner_value(seat, half, total);
    }
    if seat.lane == 0u {
        take(corner + 4u * vec3(seat.row, index * column_threads() + seat.column, 0u), total);
    }
}

// Calls `take(at, sums)` for each square of the tile, where sums[c][r] is P[at.x + r, at.y + c]
// over the terms of part at.z. `params.span`, the terms per part, is a multiple of 4.
fn tile_product(thread: u32, corner: vec3<u32>) {
    let end = min((corner.z + 1u) * params.span, select(params.size, params.fibres, SUM_OVER_FIBRES));
    let seat = seat_of(thread);
    let row = corner.x + 4u * seat.row;
    // Named, since a compiler may keep an array out of the registers.
    var a = square();
    var b = square();
    var c = square();
    var d = square();
    for (var first = corner.z * params.span; first < end; first += depth()) {
        workgroupBarrier();
        stage(thread, corner.y, first, end);
        workgroupBarrier();
        for (var term = 4u * seat.lane; term < min(depth(), end - first); term += 4u * lanes()) {
            let u = load_terms(row, first + term);
            let slot = w_slot(term, seat.column);
            a = plus_terms(a, u, slot);
            if WIDTH > 1u {
                b = plus_terms(b, u, slot + column_threads());
            }
            if WIDTH > 2u {
                c = plus_terms(c, u, slot + 2u * column_threads());
            }
            if WIDTH > 3u {
                d = plus_terms(d, u, slot + 3u * column_threads());
            }
        }
    }
    finish(seat, corner, 0u, a);
    if WIDTH > 1u {
        finish(seat, corner, 1u, b);
    }
    if WIDTH > 2u {
        finish(seat, corner, 2u, c);
    }
    if WIDTH > 3u {
        finish(seat, corner, 3u, d);
    }
}
