// The data's cells are stored as they are summed.

alias word = real;
alias quad_word = quad;
const CELLS_PER_WORD = 1u;
const CELLS_PER_QUAD_WORD = 4u;

fn cell_in(stored: word, index: u32) -> real {
    return stored;
}

fn quad_in(stored: quad_word, index: u32) -> quad {
    return stored;
}
