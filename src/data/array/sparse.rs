//! Data that are a sparse array, and the dense form that some options need.

use std::borrow::Cow;

use super::Data;
use crate::data::chunks::Elsewhere;
use crate::data::{Sparse, describe_shape};
use crate::{Error, Result};

/// Up to this many cells, an option that has no sparse form gets the dense one.
pub const DENSE_CELLS: usize = 1 << 24;

impl From<Sparse> for Data<'_> {
    fn from(sparse: Sparse) -> Self {
        let (shape, names) = (sparse.shape().to_vec(), sparse.names().map(Vec::from));
        let modes = (0..shape.len()).collect();
        Self { names, sparse: Some(sparse), ..Self::new(shape, modes, Box::new(Elsewhere(8))) }
    }
}

impl From<&Sparse> for Data<'_> {
    fn from(sparse: &Sparse) -> Self {
        sparse.clone().into()
    }
}

impl Data<'_> {
    pub(crate) fn sparse(&self) -> Option<&Sparse> {
        self.sparse.as_ref()
    }

    /// These sparse data with other values.
    pub(crate) fn with_entries(self, sparse: Sparse) -> Self {
        Self { sparse: Some(sparse), ..self }
    }

    /// The data as a sparse array, with their names.
    pub(crate) fn named_sparse(&self) -> Result<Sparse> {
        let Some(sparse) = self.sparse.clone() else { return Sparse::of_dense(self) };
        self.names.clone().into_iter().try_fold(sparse, Sparse::with_names)
    }

    /// The cells of a dense array that takes as long to pass over.
    pub(crate) fn bulk(&self) -> usize {
        self.sparse().map_or(self.cell_count(), Sparse::bulk)
    }

    /// The data in a form that can be fitted, if they will be `centred` or have `blanked` cells.
    /// Neither leaves zeros as they are. Data that list half their cells are smaller when dense.
    pub(crate) fn ready_for(self, centred: bool, blanked: bool) -> Result<Self> {
        let Some(sparse) = self.sparse() else { return Ok(self) };
        let gap = || sparse.values().iter().position(|value| value.is_nan());
        let (what, advice) = match sparse.is_complete() {
            true if centred => ("centring".into(), "use a model that does not centre, such as lsi"),
            true if blanked => ("blanking cells".into(), "give --unlisted missing"),
            true if let Some(entry) = gap() => (
                format!(
                    "the missing cell {:?} among zeros",
                    self.in_users_array(sparse.index_of(entry))
                ),
                "leave that entry out, or give --unlisted missing",
            ),
            _ if sparse.is_half_listed() => Default::default(),
            _ => return Ok(self),
        };
        self.dense(&what, advice)
    }

    /// The data with every cell stored, as `what` needs them. An array too large for that is
    /// refused with the `advice`.
    pub(crate) fn dense(self, what: &str, advice: &str) -> Result<Self> {
        let Some(sparse) = self.sparse() else { return Ok(self) };
        if self.cell_count() > self.bulk().max(DENSE_CELLS) {
            return Err(Error::Input(format!(
                "{what} would make this sparse array of {} dense; {advice}",
                describe_shape(sparse.shape())
            )));
        }
        let cells = sparse.settled(None)?.to_ndarray()?.into_raw_vec_and_offset().0;
        Ok(Self { cells: Box::new(Cow::<[f64]>::Owned(cells)), sparse: None, ..self })
    }
}
