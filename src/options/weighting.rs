//! How counts of terms and links are weighted, and which elements are too rare or too common.

use clap::Args;
use serde::Serialize;

use crate::data::{Data, ForMode, ModeNames, Scheme, Weighting};
use crate::{Error, Result};

/// The weighting of counts. An element *occurs* in the documents where it has a cell that is not
/// zero, and the documents are the elements of the first other mode.
#[derive(Clone, Debug, Default, PartialEq, Args, Serialize)]
#[command(next_help_heading = "Weighting")]
#[non_exhaustive]
pub struct WeightingOptions {
    /// Leave out the elements of a mode that occur in fewer than N documents, which are the
    /// elements of the first other mode
    #[arg(long, value_name = "MODE=N")]
    pub min_count: Vec<ForMode<usize>>,

    /// Leave out those that occur in more than this share of them
    #[arg(long, value_name = "MODE=SHARE")]
    pub max_share: Vec<ForMode<f64>>,

    /// Replace each value x by ln(1 + x)
    #[arg(long)]
    pub log: bool,

    /// Multiply each element of this mode by its inverse document frequency
    #[arg(long, value_name = "MODE")]
    pub idf: Option<String>,

    /// Then scale each element of these modes, such as a document or a slice, to unit length
    #[arg(long, value_name = "MODES", value_delimiter = ',')]
    pub cosine: Vec<String>,
}

fn find(data: &Data<'_>, mode: &str, flag: &str) -> Result<usize> {
    let unnamed = ModeNames::or_none(None, data.shape().len());
    ModeNames::find(data.names().unwrap_or(&unnamed), mode, flag)
}

impl WeightingOptions {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Adds the rare and the common elements of sparse `data` to each mode's list.
    pub(crate) fn exclude(&self, data: &Data<'_>, lists: &mut [Vec<usize>]) -> Result<()> {
        let Some(sparse) = data.sparse() else { return Ok(()) };
        let mut exclude = |mode: &str, flag: &str, drops: &dyn Fn(usize, usize) -> bool| {
            let mode = find(data, mode, flag)?;
            let (counts, all) = sparse.document_counts(mode);
            lists[mode].extend((0..counts.len()).filter(|&element| drops(counts[element], all)));
            lists[mode].sort_unstable();
            lists[mode].dedup();
            if lists[mode].len() < counts.len() {
                return Ok(());
            }
            let (fewest, most) = (counts.iter().min(), counts.iter().max());
            Err(Error::Input(format!(
                "--{flag} leaves no element in mode {mode}, which occur in {} to {} of {all} \
                 documents; keep some",
                fewest.unwrap_or(&0),
                most.unwrap_or(&0)
            )))
        };
        for ForMode { mode, value: least } in &self.min_count {
            exclude(mode, "min-count", &|count, _| count < *least)?;
        }
        for ForMode { mode, value: share } in &self.max_share {
            if !(0.0..=1.0).contains(share) {
                return Err(Error::Usage(format!("--max-share must be from 0 to 1, not {share}")));
            }
            exclude(mode, "max-share", &|count, all| count as f64 / all as f64 > *share)?;
        }
        Ok(())
    }

    /// The weighted data, and what was done to them.
    pub(crate) fn apply<'a>(&self, data: Data<'a>) -> Result<(Data<'a>, Weighting)> {
        let Some(sparse) = data.sparse() else { return Ok((data, Weighting::default())) };
        let idf = self.idf.iter().map(|mode| Ok((find(&data, mode, "idf")?, Scheme::Idf)));
        let cosine =
            self.cosine.iter().map(|mode| Ok((find(&data, mode, "cosine")?, Scheme::Cosine)));
        let schemes = idf.chain(cosine).collect::<Result<Vec<_>>>()?;
        if schemes.is_empty() && !self.log {
            return Ok((data, Weighting::default()));
        }
        let (sparse, weighting) = Weighting::estimate(sparse, self.log, schemes)?;
        Ok((data.with_entries(sparse), weighting))
    }
}
