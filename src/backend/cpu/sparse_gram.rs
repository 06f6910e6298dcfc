use super::entries::{Decoded, Decoder, TASK_ENTRIES, Task};
use super::{Cpu, Lanes};
use crate::Result;
use crate::backend::{Block, Entries, Factor, check};

/// Each cell of the fibre that an entry meets is one term of its row's sum, with that profile.
pub fn run<T: Lanes>(
    cpu: &Cpu<T>,
    x: &Entries<'_>,
    factors: &[Factor<'_>],
    profiles: &Block<'_>,
) -> Result<Block<'static>> {
    let (fibre, rank) = check::sparse_gram(x, factors, profiles)?;
    let (decoder, run) = (Decoder::<T>::new(x, &fibre)?, fibre.run);
    let product = cpu.with_tables((&[profiles.values()?], rank), |tables| {
        let kernel = |(decoded, terms, rows): &mut (Decoded, Vec<T>, [Vec<u32>; 1]),
                      task: Task<'_, T>| {
            let mut weights = &decoder.values[task.entries.clone()];
            decoder.decode(task.entries.clone(), decoded);
            rows[0].clear();
            if decoder.matrices.is_empty() {
                rows[0].extend(decoded.offsets.iter().map(|&offset| offset as u32));
            } else {
                terms.resize(weights.len() * run, T::ZERO);
                for (entry, (out, &value)) in terms.chunks_mut(run).zip(weights).enumerate() {
                    decoder.kronecker((decoded, entry), decoder.matrices.len(), value, out);
                    rows[0].extend((decoded.offsets[entry] as u32..).take(run));
                }
                weights = terms;
            }
            cpu.row_sums((task, run), weights, tables, rows);
        };
        let length = (4 * TASK_ENTRIES / run).clamp(64, TASK_ENTRIES);
        cpu.by_entries((x, 0..x.rows.len()), (rank, length), kernel)
    });
    Block::new(&[x.rows.len(), rank], product)
}
