// e[i] = Σ_f (X(n)[i, f] − Σ_r A[i, r] W[f, r])². Each workgroup covers `span` fibres, a patch
// at a time, and the model exists only in registers.

// The same buffer, twice: A as a matrix, or as labels that stand for unit vectors.
@group(0) @binding(4) var<storage, read> rows: array<real>;
@group(0) @binding(5) var<storage, read> labels: array<u32>;
@group(0) @binding(8) var<storage, read_write> parts: array<real>;

override LABELLED: bool;

// For each staged column, a quad per four elements and then a quad per four fibres.
var<workgroup> tiles: array<quad, TILE_QUADS>;

// A[element, column .. column + 4], with zeros past the last column.
fn row_quad(element: u32, column: u32) -> quad {
    let columns = min(column + STEPS, vec4(params.columns - 1u));
    let at = min(element, params.size - 1u) * params.columns + columns;
    let values = quad(rows[at.x], rows[at.y], rows[at.z], rows[at.w]);
    return select(quad(), values, column + STEPS < vec4(params.columns));
}

// result[f][c] = W[fibre + f, column + c]. Fibres past the last repeat it.
fn operand_square(fibre: u32, column: u32) -> square {
    let at = min(fibre + STEPS, vec4(params.fibres - 1u));
    return square(operand(at.x, column), operand(at.y, column), operand(at.z, column), operand(at.w, column));
}

fn labelled_quad(element: u32, fibre: u32) -> quad {
    return transpose(operand_square(fibre, labels[min(element, params.size - 1u)]))[0];
}

// The model for this thread's square of the patch at `corner`, laid out as by `load_square`.
fn fitted_square(thread: u32, corner: vec2<u32>) -> square {
    let own = square_of(thread);
    if LABELLED {
        let at = corner + 4u * own;
        return square(
            labelled_quad(at.x, at.y),
            labelled_quad(at.x + 1u, at.y),
            labelled_quad(at.x + 2u, at.y),
            labelled_quad(at.x + 3u, at.y),
        );
    }
    let width = row_threads() + column_threads();
    var fitted = square();
    for (var first = 0u; first < params.columns; first += depth()) {
        for (var index = thread; index < width * depth() / 4u; index += THREADS) {
            let slot = index % width;
            let term = index / width * 4u;
            let column = first + term;
            var values: square;
            if slot < row_threads() {
                let e = corner.x + 4u * slot;
                values = square(row_quad(e, column), row_quad(e + 1u, column), row_quad(e + 2u, column), row_quad(e + 3u, column));
            } else {
                values = operand_square(corner.y + 4u * (slot - row_threads()), column);
            }
            values = transpose(values);
            tiles[term * width + slot] = values[0];
            tiles[(term + 1u) * width + slot] = values[1];
            tiles[(term + 2u) * width + slot] = values[2];
            tiles[(term + 3u) * width + slot] = values[3];
        }
        workgroupBarrier();
        for (var term = 0u; term < depth(); term++) {
            let a = tiles[term * width + own.x];
            let w = tiles[term * width + row_threads() + own.y];
            fitted[0] += a.x * w;
            fitted[1] += a.y * w;
            fitted[2] += a.z * w;
            fitted[3] += a.w * w;
        }
        workgroupBarrier();
    }
    return fitted;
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
    let part = group / params.row_tiles;
    let element = group % params.row_tiles * 4u * row_threads();
    let own = square_of(thread);
    let end = min((part + 1u) * params.span, params.fibres);
    var squares = quad();
    for (var first = part * params.span; first < end; first += 4u * column_threads()) {
        let at = vec2(element, first) + 4u * own;
        let gaps = load_square(at.x, at.y) - fitted_square(thread, vec2(element, first));
        let inside = select(quad(), quad(1.0), at.y + STEPS < vec4(params.fibres));
        squares += quad(
            dot(gaps[0] * inside, gaps[0]),
            dot(gaps[1] * inside, gaps[1]),
            dot(gaps[2] * inside, gaps[2]),
            dot(gaps[3] * inside, gaps[3]),
        );
    }

    tiles[own.y * row_threads() + own.x] = squares;
    for (var half = THREADS / 2u; half >= row_threads(); half /= 2u) {
        workgroupBarrier();
        if thread < half {
            tiles[thread] += tiles[thread + half];
        }
    }
    workgroupBarrier();
    if thread < 4u * row_threads() && element + thread < params.size {
        parts[part * params.size + element + thread] = tiles[thread / 4u][thread % 4u];
    }
}
