// Reads the unfolding X(n) in place, 4 elements × 4 fibres at a time.

alias square = mat4x4<real>;

// The buffer of X again, for vector loads.
@group(0) @binding(2) var<storage, read> quads: array<quad_word>;

// Whether the elements are neighbours in memory. Otherwise the fibres are.
override LAST_MODE: bool;
// Whether every run of neighbours is a multiple of 4 long, so that vector loads serve.
override ALIGNED: bool;

// Four neighbouring elements of one fibre.
fn elements_quad(element: u32, fibre: u32) -> quad {
    if fibre >= params.fibres {
        return quad();
    }
    let first = fibre * params.size;
    if ALIGNED {
        return quad_in(quads[(first + element) / 4u]);
    }
    return masked(first + element + STEPS, element + STEPS < vec4(params.size));
}

// Four fibres of one element. `starts` are their offsets for element 0.
fn fibres_quad(element: u32, starts: vec4<u32>, inside: vec4<bool>) -> quad {
    if element >= params.size {
        return quad();
    }
    let offsets = starts + element * params.after;
    if ALIGNED {
        return quad_in(quads[offsets.x / 4u]);
    }
    return masked(offsets, inside);
}

fn masked(offsets: vec4<u32>, inside: vec4<bool>) -> quad {
    let at = select(vec4(0u), offsets, inside);
    return select(quad(), quad(cell(at.x), cell(at.y), cell(at.z), cell(at.w)), inside);
}

// result[e][f] = X(n)[element + e, fibre + f], or 0 outside. Both starts are multiples of 4.
fn load_square(element: u32, fibre: u32) -> square {
    if element >= params.size || fibre >= params.fibres {
        return square();
    }
    if LAST_MODE {
        return transpose(square(
            elements_quad(element, fibre),
            elements_quad(element, fibre + 1u),
            elements_quad(element, fibre + 2u),
            elements_quad(element, fibre + 3u),
        ));
    }
    let fibres = fibre + STEPS;
    let starts = fibres / params.after * params.size * params.after + fibres % params.after;
    let inside = fibres < vec4(params.fibres);
    return square(
        fibres_quad(element, starts, inside),
        fibres_quad(element + 1u, starts, inside),
        fibres_quad(element + 2u, starts, inside),
        fibres_quad(element + 3u, starts, inside),
    );
}
