// What every shader starts with, after the host has declared `real` and `HUGE`, a real
// above every value that a kernel meets. WGSL has no infinity.
// Binding 0 is the parameters, inputs count from 1 and outputs from 8.

// The twin of `Params` in src/backend/gpu/params.rs, which describes each field.
struct Params {
    groups: u32,
    size: u32,
    after: u32,
    fibres: u32,
    columns: u32,
    operand_after: u32,
    output_after: u32,
    span: u32,
    row_tiles: u32,
    column_tiles: u32,
    first_column: u32,
    count: u32,
    row_threads: u32,
    column_threads: u32,
    depth: u32,
    quads: u32,
    extents: array<vec4<u32>, 2>,
    starts: array<vec4<u32>, 2>,
    source_strides: array<vec4<u32>, 2>,
    target_strides: array<vec4<u32>, 2>,
}

alias quad = vec4<real>;

@group(0) @binding(0) var<uniform> params: Params;

const THREADS = 256u;
const STEPS = vec4(0u, 1u, 2u, 3u);

// A dispatch takes a second axis when it has more workgroups than the first can hold.
// The grid may then have a few more than `params.groups`.
fn group_index(group: vec3<u32>, grid: vec3<u32>) -> u32 {
    return group.y * grid.x + group.x;
}

// Where cell (element, fibre) of an unfolding lies in an array of before × size × after.
fn cell_offset(element: u32, fibre: u32, size: u32, after: u32) -> u32 {
    return (fibre / after * size + element) * after + fibre % after;
}
