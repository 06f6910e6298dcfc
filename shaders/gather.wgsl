// Y(n)[i, f] = scales[k] · X(n)[k, f] with k = indices[i], for `count` indices.

@group(0) @binding(2) var<storage, read> indices: array<u32>;
@group(0) @binding(3) var<storage, read> scales: array<real>;
@group(0) @binding(8) var<storage, read_write> picked: array<real>;

override SCALED: bool;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
) {
    let place = group_index(id, grid) * THREADS + thread;
    if place >= params.count * params.fibres {
        return;
    }
    let row = place / params.after;
    let k = indices[row % params.count];
    var value = cell((row / params.count * params.size + k) * params.after + place % params.after);
    if SCALED {
        value *= scales[k];
    }
    picked[place] = value;
}
