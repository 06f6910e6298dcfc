// The array X that a kernel reads, in one of the forms `data_real`, `data_f16` and `data_mask`.

@group(0) @binding(1) var<storage, read> words: array<word>;

fn cell(index: u32) -> real {
    return cell_in(words[index / CELLS_PER_WORD], index);
}
