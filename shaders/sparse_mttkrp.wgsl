// M[i, r] = Σ x · B[j, r] C[k, r] ⋯ over the entries (i, j, k, …) of value x.
//
// Neighbouring threads take neighbouring columns, and so read a factor's row together.

@group(0) @binding(8) var<storage, read_write> sums: array<real>;

fn take(number: u32, piece: Piece, column: u32) {
    let columns = array(column, column, column, column, column, column, column, column);
    var sum = real(0.0);
    for (var entry = first_entry() + piece.begin; entry < first_entry() + piece.end; entry++) {
        sum += entry_term(entry, columns);
    }
    sums[number * params.columns + column] = sum;
}
