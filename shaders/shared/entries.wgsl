// The entries of a sparse slab, and the factors of its MODES other modes.
//
// Of those, the first KEYED are full or partitioned. For each:
//   source_strides  where its index lies in a key: the word, the shift and the bits, a byte each
//   starts          where its labels or its matrix begin, or NONE for a full mode
//   extents         its matrix's columns
//   target_strides  its stride in a fibre

@group(0) @binding(1) var<storage, read> values: array<real>;
@group(0) @binding(3) var<storage, read> keys: array<u32>;
@group(0) @binding(4) var<storage, read> matrices: array<real>;
@group(0) @binding(5) var<storage, read> labels: array<u32>;

const NONE = ~0u;

// Words per key, and the counts above. As constants they let the driver unroll the loops.
override WORDS: u32;
override KEYED: u32;
override MODES: u32;

// The entries that a piece counts from.
fn first_entry() -> u32 {
    return starts[params.after];
}

fn index_in(m: u32, entry: u32) -> u32 {
    let field = params.source_strides[m / 4u][m % 4u];
    let word = keys[entry * WORDS + (field >> 16u)];
    return (word >> ((field >> 8u) & 255u)) & (NONE >> (32u - (field & 255u)));
}

fn matrix_cell(m: u32, entry: u32, column: u32) -> real {
    let row = index_in(m, entry) * params.extents[m / 4u][m % 4u];
    return matrices[params.starts[m / 4u][m % 4u] + row + column];
}

// Where the run of cells that an entry adds to begins in its fibre.
fn run_start(entry: u32) -> u32 {
    var offset = 0u;
    for (var m = 0u; m < KEYED; m++) {
        var digit = index_in(m, entry);
        if params.starts[m / 4u][m % 4u] != NONE {
            digit = labels[params.starts[m / 4u][m % 4u] + digit];
        }
        offset += digit * params.target_strides[m / 4u][m % 4u];
    }
    return offset;
}

// Each matrix's column for a cell of that run.
fn columns_at(cell: u32) -> array<u32, 8> {
    var columns: array<u32, 8>;
    for (var m = KEYED; m < MODES; m++) {
        columns[m] = cell / params.target_strides[m / 4u][m % 4u] % params.extents[m / 4u][m % 4u];
    }
    return columns;
}

// The entry's value times these columns of its rows.
fn entry_term(entry: u32, columns: array<u32, 8>) -> real {
    var term = values[entry];
    for (var m = KEYED; m < MODES; m++) {
        term *= matrix_cell(m, entry, columns[m]);
    }
    return term;
}
