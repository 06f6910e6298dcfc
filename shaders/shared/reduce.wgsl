// A sum over the threads of a workgroup, as a tree in a fixed order.

var<workgroup> terms: array<real, THREADS>;

// Thread t < stride gets the sum over the threads t, t + stride, …; stride is a power of two.
fn reduce(thread: u32, value: real, stride: u32) -> real {
    terms[thread] = value;
    for (var half = THREADS / 2u; half >= stride; half /= 2u) {
        workgroupBarrier();
        if thread < half {
            terms[thread] += terms[thread + half];
        }
    }
    return terms[thread];
}
