// Adds up the sums of the pieces of the level below.

@group(0) @binding(1) var<storage, read> terms: array<real>;
@group(0) @binding(8) var<storage, read_write> sums: array<real>;

fn take(number: u32, piece: Piece, column: u32) {
    var sum = real(0.0);
    for (var term = piece.begin; term < piece.end; term++) {
        sum += terms[term * params.columns + column];
    }
    sums[number * params.columns + column] = sum;
}
