use super::entries::{TASK_ENTRIES, Task};
use super::{Cpu, Lanes};
use crate::Result;
use crate::backend::{Block, Entries, check};

/// Each entry is one term of its row's sum.
pub fn run<T: Lanes>(
    cpu: &Cpu<T>,
    x: &Entries<'_>,
    others: &[&Block<'_>],
) -> Result<Block<'static>> {
    let (rank, packing) = (check::sparse_mttkrp(x, others)?, &x.packing);
    let (keys, values) = (x.keys.indices()?, x.values.values::<T>()?);
    let matrices = others.iter().map(|factor| factor.values()).collect::<Result<Vec<_>>>()?;
    let product = cpu.with_tables((&matrices, rank), |tables| {
        let kernel = |rows: &mut Vec<Vec<u32>>, task: Task<'_, T>| {
            let (keys, weights) =
                (&keys[task.entries.start * packing.words..], &values[task.entries.clone()]);
            rows.resize(matrices.len(), Vec::new());
            for (mode, rows) in packing.others().zip(rows.iter_mut()) {
                rows.resize(weights.len(), 0);
                cpu.set.run_loops(
                    #[inline(always)]
                    || packing.unpack(mode, keys, rows),
                );
            }
            cpu.row_sums((task, 1), weights, tables, rows);
        };
        cpu.by_entries((x, 0..x.rows.len()), (rank, TASK_ENTRIES), kernel)
    });
    Block::new(&[x.rows.len(), rank], product)
}
