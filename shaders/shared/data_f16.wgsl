// The data's cells are stored as pairs of f16, which every adapter can unpack.

alias word = u32;
alias quad_word = vec2<u32>;
const CELLS_PER_WORD = 2u;
const CELLS_PER_QUAD_WORD = 4u;

fn cell_in(stored: word, index: u32) -> real {
    let pair = unpack2x16float(stored);
    return real(select(pair.x, pair.y, index % 2u == 1u));
}

fn quad_in(stored: quad_word, index: u32) -> quad {
    return quad(vec4(unpack2x16float(stored.x), unpack2x16float(stored.y)));
}
