// A workgroup that covers a patch of X(n), with one square of 4 × 4 cells per thread.

// A thread's square within the patch, by element and fibre. Neighbours load neighbouring cells.
fn square_of(thread: u32) -> vec2<u32> {
    if LAST_MODE {
        return vec2(thread % row_threads(), thread / row_threads());
    }
    return vec2(thread / column_threads(), thread % column_threads());
}
