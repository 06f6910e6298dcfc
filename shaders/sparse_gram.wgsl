// G[i, r] = Σ_f Y[i, f] P[f, r], where Y holds the compressed rows and is never stored.
// An entry meets a run of `params.count` profiles.

@group(0) @binding(6) var<storage, read> profiles: array<real>;
@group(0) @binding(8) var<storage, read_write> sums: array<real>;

fn take(number: u32, piece: Piece, column: u32) {
    var sum = real(0.0);
    for (var cell = 0u; cell < params.count; cell++) {
        let columns = columns_at(cell);
        for (var entry = first_entry() + piece.begin; entry < first_entry() + piece.end; entry++) {
            sum += entry_term(entry, columns) * profiles[(run_start(entry) + cell) * params.columns + column];
        }
    }
    sums[number * params.columns + column] = sum;
}
