// The device at its best: copies `size` quads, after `count` rounds of multiplying and adding.

@group(0) @binding(1) var<storage, read> source: array<quad>;
@group(0) @binding(8) var<storage, read_write> copied: array<quad>;

override ARITHMETIC: bool;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
) {
    let index = group_index(id, grid) * THREADS + thread;
    if index >= params.size {
        return;
    }
    let value = source[index];
    var a = value;
    if ARITHMETIC {
        // Sixteen independent sums, four steps each per round.
        var b = value + 1.0;
        var c = value + 2.0;
        var d = value + 3.0;
        for (var round = 0u; round < params.count; round++) {
            a = (((a * value + value) * value + value) * value + value) * value + value;
            b = (((b * value + value) * value + value) * value + value) * value + value;
            c = (((c * value + value) * value + value) * value + value) * value + value;
            d = (((d * value + value) * value + value) * value + value) * value + value;
        }
        a += b + c + d;
    }
    copied[index] = a;
}
