// Skewed rows as pieces of at most `params.span` terms, which need no table.
//
// The terms are cut where a row starts and at every multiple of the span. A row that starts at
// term t is then preceded by row + t / span pieces. The pieces' sums are the terms of the next
// level, which is cut in the same way. `params.depth` levels lie below this one, each with a span
// of `params.operand_after`.
//
// A dispatch covers `params.size` rows from `params.after` on, and a thread takes one of
// `params.columns` in one of `params.fibres` pieces. The last level has a span of 0: whole rows.

@group(0) @binding(2) var<storage, read> starts: array<u32>;

struct Piece {
    begin: u32,
    end: u32,
}

fn first_term(row: u32) -> u32 {
    var term = starts[params.after + row] - starts[params.after];
    for (var level = 0u; level < params.depth; level++) {
        term = row + term / params.operand_after;
    }
    return term;
}

fn find_piece(piece: u32) -> Piece {
    if params.span == 0u {
        return Piece(first_term(piece), first_term(piece + 1u));
    }
    // The last row whose first piece is not beyond this one.
    var row = 0u;
    for (var rows = params.size; rows > 1u; rows -= rows / 2u) {
        let middle = row + rows / 2u;
        if middle + first_term(middle) / params.span <= piece {
            row = middle;
        }
    }
    let cut = (piece - row) * params.span;
    return Piece(max(first_term(row), cut), min(first_term(row + 1u), cut + params.span));
}

// Each shader defines `take`, which sums one column of one piece into row `number` of its result.
@compute @workgroup_size(THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
) {
    let place = group_index(id, grid) * THREADS + thread;
    let number = place / params.columns;
    if number < params.fibres {
        take(number, find_piece(number), place % params.columns);
    }
}
