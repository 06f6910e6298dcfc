// The shape of a workgroup's tile. It is compiled in for a large array, and read from the
// parameters for a small one, which would not repay a pipeline of its own.

override ROW_THREADS = 0u;
override COLUMN_THREADS = 0u;
override DEPTH = 0u;
override TILE_QUADS: u32;

fn row_threads() -> u32 {
    return select(params.row_threads, ROW_THREADS, ROW_THREADS > 0u);
}

fn column_threads() -> u32 {
    return select(params.column_threads, COLUMN_THREADS, ROW_THREADS > 0u);
}

// What is staged in workgroup memory at a time: terms of a sum, or clusters.
fn depth() -> u32 {
    return select(params.depth, DEPTH, ROW_THREADS > 0u);
}
