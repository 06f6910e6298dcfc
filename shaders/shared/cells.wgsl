// Reads the unfolding X(n) in place, 4 elements × 4 fibres at a time.

alias square = mat4x4<real>;

// The buffer of X again, for vector loads.
@group(0) @binding(2) var<storage, read> quads: array<quad_word>;

// Whether the elements are neighbours in memory. Otherwise the fibres are.
override LAST_MODE: bool;
// Whether every run of neighbours is a multiple of 4 long, so that vector loads serve.
override ALIGNED: bool;

// Four cells at `first + offsets`. Under ALIGNED they are neighbours.
fn load_quad(first: u32, offsets: vec4<u32>) -> quad {
    let at = first + offsets;
    if ALIGNED {
        return quad_in(quads[at.x / CELLS_PER_QUAD_WORD], at.x);
    }
    return quad(cell(at.x), cell(at.y), cell(at.z), cell(at.w));
}

// Four places from `first` on, among `count` neighbours.
fn within(first: u32, count: u32) -> vec4<u32> {
    return min(first + STEPS, vec4(count - select(1u, 4u, ALIGNED)));
}

// result[e][f] = X(n)[element + e, fibre + f]. Both starts are multiples of 4. Places outside
// get other cells of the same row or column, so that no load waits for a branch.
fn load_square(element: u32, fibre: u32) -> square {
    var firsts: vec4<u32>;
    var offsets: vec4<u32>;
    if LAST_MODE {
        firsts = min(fibre + STEPS, vec4(params.fibres - 1u)) * params.size;
        offsets = within(element, params.size);
    } else {
        let fibres = within(fibre, params.fibres);
        firsts = min(element + STEPS, vec4(params.size - 1u)) * params.after;
        offsets = fibres / params.after * (params.size - 1u) * params.after + fibres;
    }
    let runs = square(
        load_quad(firsts.x, offsets),
        load_quad(firsts.y, offsets),
        load_quad(firsts.z, offsets),
        load_quad(firsts.w, offsets),
    );
    if LAST_MODE {
        return transpose(runs);
    }
    return runs;
}
