// The array X that a kernel reads, in either of the two forms `data_real` and `data_f16`.

@group(0) @binding(1) var<storage, read> words: array<word>;

fn cell(index: u32) -> real {
    return cell_in(words[index / CELLS_PER_WORD], index);
}
