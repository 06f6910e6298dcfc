// Turns the standings from nearest_centre.wgsl into labels, counts, margins and the decrease.

@group(0) @binding(1) var<storage, read> standings: array<quad>;
@group(0) @binding(2) var<storage, read> current: array<u32>;
@group(0) @binding(8) var<storage, read_write> labels: array<u32>;
@group(0) @binding(9) var<storage, read_write> counts: array<atomic<u32>>;
@group(0) @binding(10) var<storage, read_write> decrease: array<real>;
@group(0) @binding(11) var<storage, read_write> margins: array<real>;

override MARGINS: bool;

// The first clusters are counted here, since few clusters would contend for few counters.
var<workgroup> local_counts: array<atomic<u32>, THREADS>;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
) {
    let group = group_index(id, grid);
    if group >= params.groups {
        return;
    }
    atomicStore(&local_counts[thread], 0u);
    workgroupBarrier();
    let element = group * THREADS + thread;
    var fall = real(0.0);
    if element < params.size {
        let standing = standings[element];
        fall = standing.z - standing.x;
        let label = select(current[element], u32(standing.w), fall > 0.0);
        labels[element] = label;
        if label < THREADS {
            atomicAdd(&local_counts[label], 1u);
        } else {
            atomicAdd(&counts[label], 1u);
        }
        if MARGINS {
            margins[element] = select(real(0.0), standing.y - standing.x, params.columns > 1u);
        }
    }
    fall = reduce(thread, fall, 1u);
    if thread < params.columns {
        atomicAdd(&counts[thread], atomicLoad(&local_counts[thread]));
    }
    if thread == 0u {
        decrease[group] = fall;
    }
}
