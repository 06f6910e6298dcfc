//! Connects each method of [`Backend`](super::Backend) to the module of the same name.

/// Implements every kernel as `kernel::run(self, …)`, inside an `impl Backend` block.
macro_rules! forward_kernels {
    () => {
        $crate::backend::forward::forward_kernels! {
            accumulate(
                target: &mut Block<'_>, to: &[usize], source: &Block<'_>, from: &[usize],
                shape: &[usize]
            ) -> ();
            cluster_sums(
                x: &Block<'_>, mode: usize, labels: &Block<'_>, scales: Option<&Block<'_>>
            ) -> Block<'static>;
            diagonal_product(
                x: &Block<'_>, mode: usize, columns: usize, matrix: &Block<'_>
            ) -> Block<'static>;
            gather(
                x: &Block<'_>, mode: usize, indices: &Block<'_>, scales: Option<&Block<'_>>
            ) -> Block<'static>;
            gram(x: &Block<'_>, y: &Block<'_>, mode: usize) -> Block<'static>;
            khatri_rao(factors: &[&Block<'_>]) -> Block<'static>;
            mode_product(x: &Block<'_>, mode: usize, matrix: &Block<'_>) -> Block<'static>;
            moved_sums(
                x: &Block<'_>, mode: usize, from: &Block<'_>, to: &Block<'_>
            ) -> Block<'static>;
            mttkrp(x: &Block<'_>, mode: usize, others: &[&Block<'_>]) -> Block<'static>;
            nearest_centre(
                x: &Block<'_>, mode: usize, query: super::Query<'_>
            ) -> super::Assignment;
            residual(
                x: &Block<'_>, mode: usize, rows: &Block<'_>, profiles: super::Profiles<'_>
            ) -> Block<'static>;
            row_solve(
                targets: Block<'static>, current: &Block<'_>, gram: &Block<'_>, inverse: &Block<'_>
            ) -> super::Solved;
            sparse_compress(
                x: &super::Entries<'_>, rows: std::ops::Range<usize>, factors: &[super::Factor<'_>]
            ) -> Block<'static>;
            sparse_gram(
                x: &super::Entries<'_>, factors: &[super::Factor<'_>], profiles: &Block<'_>
            ) -> Block<'static>;
            sparse_mttkrp(x: &super::Entries<'_>, others: &[&Block<'_>]) -> Block<'static>;
            unfold(x: &Block<'_>, mode: usize) -> Block<'static>;
        }
    };
    ($($kernel:ident($($name:ident: $type:ty),*) -> $output:ty;)+) => {$(
        fn $kernel(&self, $($name: $type),*) -> $crate::Result<$output> {
            $kernel::run(self, $($name),*)
        }
    )+};
}
pub(super) use forward_kernels;
