// A workgroup that covers a patch of X(n), with one square of 4 × 4 cells per thread.

override ROW_THREADS: u32;

fn fibre_threads() -> u32 {
    return THREADS / ROW_THREADS;
}

// A thread's square within the patch, by element and fibre. Neighbours load neighbouring cells.
fn square_of(thread: u32) -> vec2<u32> {
    if LAST_MODE {
        return vec2(thread % ROW_THREADS, thread / ROW_THREADS);
    }
    return vec2(thread / fibre_threads(), thread % fibre_threads());
}
