// The data's cells are zeros and ones, stored as the bits of a word from the lowest up.

alias word = u32;
alias quad_word = u32;
const CELLS_PER_WORD = 32u;
const CELLS_PER_QUAD_WORD = 32u;

fn cell_in(stored: word, index: u32) -> real {
    return real((stored >> (index % 32u)) & 1u);
}

fn quad_in(stored: quad_word, index: u32) -> quad {
    return quad((vec4(stored) >> (index % 32u + STEPS)) & vec4(1u));
}
