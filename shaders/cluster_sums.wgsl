// S(n)[k, f] = scales[k] · Σ X(n)[i, f] over the i with labels[i] = k.
//
// A workgroup takes row_threads() fibres, depth() clusters and `span` elements. Every thread has
// sums of its own, so there are no atomics and the order is fixed. Each cell is read once, by
// the workgroup whose window holds its cluster.

@group(0) @binding(2) var<storage, read> labels: array<u32>;
@group(0) @binding(3) var<storage, read> scales: array<real>;
// With MOVED, the labels before: the result is then the change in the sums.
@group(0) @binding(4) var<storage, read> previous: array<u32>;
@group(0) @binding(8) var<storage, read_write> parts: array<real>;

override SCALED: bool;
override MOVED: bool;
override SLOTS: u32 = 4u * TILE_QUADS;

var<workgroup> sums: array<real, SLOTS>;

fn add(thread: u32, clusters: vec4<u32>, values: quad) {
    for (var j = 0u; j < 4u; j++) {
        if clusters[j] < depth() {
            sums[clusters[j] * THREADS + thread] += values[j];
        }
    }
}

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
    let first_cluster = group % params.column_tiles * depth();
    let first_fibre = group / params.column_tiles % params.row_tiles * row_threads();
    let part = group / params.column_tiles / params.row_tiles;
    let lanes = column_threads();

    for (var k = 0u; k < depth(); k++) {
        sums[k * THREADS + thread] = 0.0;
    }
    let fibre = first_fibre + thread % row_threads();
    if fibre < params.fibres {
        let start = cell_offset(0u, fibre, params.size, params.after);
        let end = min((part + 1u) * params.span, params.size);
        // Four elements at a time, so that their loads overlap.
        for (var i = part * params.span + thread / row_threads(); i < end; i += 4u * lanes) {
            let elements = min(i + STEPS * lanes, vec4(end - 1u));
            // A label below the window wraps around to a large number.
            let joined = vec4(labels[elements.x], labels[elements.y], labels[elements.z], labels[elements.w]) - first_cluster;
            var left = vec4(~0u);
            if MOVED {
                left = vec4(previous[elements.x], previous[elements.y], previous[elements.z], previous[elements.w]) - first_cluster;
            }
            let wanted = (joined != left) & (min(joined, left) < vec4(depth())) & (i + STEPS * lanes < vec4(end));
            if any(wanted) {
                // What is not wanted reads one cell that stays in the cache.
                let at = start + select(vec4(0u), elements * params.after, wanted);
                let values = select(quad(), quad(cell(at.x), cell(at.y), cell(at.z), cell(at.w)), wanted);
                add(thread, joined, values);
                if MOVED {
                    add(thread, left, -values);
                }
            }
        }
    }
    workgroupBarrier();

    for (var index = thread; index < depth() * row_threads(); index += THREADS) {
        let own = vec2(index / row_threads(), index % row_threads());
        let at = vec2(first_cluster, first_fibre) + own;
        if at.x < params.columns && at.y < params.fibres {
            var total = real(0.0);
            for (var lane = 0u; lane < lanes; lane++) {
                total += sums[own.x * THREADS + lane * row_threads() + own.y];
            }
            if SCALED {
                total *= scales[at.x];
            }
            parts[part * params.columns * params.fibres + cell_offset(at.x, at.y, params.columns, params.after)] = total;
        }
    }
}
