// Y[i, (s, t, …)] = Σ x · B[j, s] C[k, t] ⋯ over the entries (i, j, k, …) of value x.
//
// A thread has one cell of every run in its piece's fibre of `params.output_after` cells, so there
// are no atomics and the order is fixed. With full or partitioned modes, the sums start as zeros.

@group(0) @binding(8) var<storage, read_write> sums: array<real>;

fn take(number: u32, piece: Piece, cell: u32) {
    let columns = columns_at(cell);
    let own = number * params.output_after + cell;
    var sum = real(0.0);
    for (var entry = first_entry() + piece.begin; entry < first_entry() + piece.end; entry++) {
        if KEYED == 0u {
            sum += entry_term(entry, columns);
        } else {
            sums[own + run_start(entry)] += entry_term(entry, columns);
        }
    }
    if KEYED == 0u {
        sums[own] = sum;
    }
}
