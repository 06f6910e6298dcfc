//! A checked fit of preprocessed data, and what decides its storage, its devices and its precision.

mod finish;
mod search;

use super::concentrated::without_redundant_mode;
use super::preprocess::Spread;
use super::site::{self, Placement, Site, Usage};
use super::subspace::WHOLE_GRAM_SIZE;
use super::{Core, Known, Mode, Session, Settings, Spec, blockwise, state};
use crate::backend::{Array, Cpu, Kind, Precision, Storage};
use crate::data::{Source, Survey, View, distinct_elements};
use crate::{Error, Result};

/// Converting the data takes as long as f32 saves in about this many sweeps.
const COPY_SWEEPS: usize = 20;
/// Variation below this share of the sum of squares is too fine for a search in f32.
const F32_VARIATION: f64 = 1e-5;
/// The journal's entry for the number format of the search.
const FORMAT_KEY: u64 = 0;

/// Everything in it is by axis.
pub struct Job<'a> {
    settings: &'a Settings,
    source: &'a Source<'a>,
    survey: Survey,
    session: &'a Session<'a>,
    pub spec: Spec,
    known: Known,
    /// Whether constraints or weights call for a regression per factor.
    blockwise: bool,
    /// The modes that the search reduces.
    modes: Vec<Mode>,
    pub order: Vec<usize>,
}

/// The data in f64 on the host, and what is known of them from there.
#[derive(Clone, Copy)]
pub struct Exact<'a> {
    pub site: &'a Site,
    pub array: &'a Array<'a>,
    pub spread: &'a Spread,
}

/// Data far from 1 are scaled, but a binary core cannot follow.
fn is_beyond_f32(spec: &Spec, survey: Survey) -> bool {
    spec.core == Core::Binary
        && survey.largest > 0.0
        && survey.root_mean_square().log2().abs() > 20.0
}

impl<'a> Job<'a> {
    pub fn new(
        settings: &'a Settings,
        source: &'a Source<'a>,
        survey: Survey,
        session: &'a Session<'a>,
    ) -> Result<Self> {
        let (order, mut modes) =
            (source.data().axes(), source.data().by_axis(settings.spec.modes.clone()));
        for (mode, &axis) in order.iter().enumerate() {
            if let Mode::Partition(clusters) = modes[axis] {
                let read = |region: &_| site::cells(source, region);
                let distinct = match source.sparse() {
                    Some(sparse) => sparse.distinct_elements(axis),
                    None => distinct_elements(source.extents(), (axis, clusters), read)?,
                };
                if distinct < clusters {
                    return Err(Error::TooFewDistinct { mode, distinct, clusters });
                }
            }
        }
        let (data, spec) = (source.data(), &settings.spec);
        let blockwise = survey.uneven || !spec.is_unconstrained();
        if blockwise && spec.factorial {
            return Err(Error::Usage(
                "factorial k-means takes no missing cells, weights or constraints, since its \
                 criterion is no sum over the cells; use --model reduced-kmeans"
                    .into(),
            ));
        } else if blockwise {
            blockwise::check(spec, &data.shape(), survey.uneven)?;
        } else if !spec.is_diagonal() && !spec.factorial {
            modes = without_redundant_mode(&modes, source.extents(), &order);
        }
        if settings.precision == Precision::F32 && is_beyond_f32(spec, survey) {
            return Err(Error::Usage("a binary core fixes the data's unit, which f32 cannot hold here; use --precision f64".into()));
        }
        if blockwise && !settings.compress.is_empty() {
            return Err(Error::Usage(
                "--compress takes no missing cells, weights or constraints, which the core would not keep; leave it out".into(),
            ));
        }
        let known = settings.known.by_axis(data, spec)?;
        let spec = spec.by_axis(data).with_penalties_times(survey.mean_weight(data));
        Ok(Self { settings, source, survey, session, spec, known, blockwise, modes, order })
    }

    /// See [`Data::bulk`](crate::Data::bulk).
    fn cells(&self) -> usize {
        self.source.data().bulk()
    }

    fn is_sparse(&self) -> bool {
        self.source.data().sparse().is_some()
    }

    /// Whether the fit is the SVD of a sparse matrix, whose vectors are wanted to more digits than f32 has.
    fn is_sparse_svd(&self) -> bool {
        let reduced: Vec<_> = self.modes.iter().filter(|&&mode| mode != Mode::Full).collect();
        self.is_sparse() && !self.blockwise && matches!(reduced[..], [Mode::Components(_)])
    }

    /// What to keep of the data for sweeps at this site.
    fn storage(&self, site: &Site) -> Storage {
        let narrowed = site.backend().real() == Kind::F32 && self.repays_a_copy();
        match self.settings.precision {
            _ if site.halved => Storage::Packed(Kind::F16),
            Precision::F16 => Storage::Packed(Kind::F16),
            Precision::Auto if narrowed => Storage::Converted,
            _ if self.source.data().is_streamed() => Storage::Converted,
            _ => Storage::Lean,
        }
    }

    /// Whether enough passes will read the data to repay converting them.
    fn has_many_passes(&self) -> bool {
        let sized = self.modes.iter().zip(self.source.extents());
        let reduced: Vec<_> = sized.filter(|(mode, _)| **mode != Mode::Full).collect();
        self.settings.max_iterations >= COPY_SWEEPS
            && (self.blockwise
                || !matches!(reduced[..], [(Mode::Components(_), ..=WHOLE_GRAM_SIZE)]))
    }

    /// Whether a copy in f32 takes half the data's memory, has room, and will be read often.
    fn repays_a_copy(&self) -> bool {
        let (data, plan) = (self.source.data(), self.session.plan);
        let (plan, cells) = match data.chunks().map(|chunks| chunks.cluster) {
            Some(cluster) => {
                (plan.for_chunk(1.0, cluster.spare_bytes()), self.cells() / cluster.workers())
            }
            None => (plan, self.cells()),
        };
        data.cell_bytes() == 8
            && self.has_many_passes()
            && plan.on_host(&Cpu::<f32>::new(), cells).spare() >= 4 * cells
    }

    pub fn load<'b>(
        &self,
        site: &'b Site,
        source: &Source<'b>,
        storage: Storage,
    ) -> Result<Array<'b>> {
        let shared =
            self.spec.modes.iter().find_map(|mode| mode.rank()).filter(|_| self.spec.is_diagonal());
        let sweeps = Some(state::sweeps(&self.modes, &self.order, shared));
        let view = if self.survey.uneven { View::Weighted } else { View::Cells };
        site.load(&source.view(view), Usage { storage, sweeps })
    }

    fn placement(&self, spread: &Spread) -> Result<Placement<'a>> {
        let (&Settings { device, precision, .. }, data) = (self.settings, self.source.data());
        let is_f64 =
            data.native::<f64>().is_some() || (!data.is_in_memory() && data.cell_bytes() == 8);
        Ok(Placement {
            device,
            gpus: &self.settings.gpus,
            precision,
            plan: self.session.plan,
            cells: self.cells(),
            columns: self.modes.iter().filter_map(|mode| mode.rank()).max().unwrap_or(1),
            stays_in_f64: is_f64 && !self.repays_a_copy(),
            needs_f64: self.spec.factorial
                || self.is_sparse_svd()
                || is_beyond_f32(&self.spec, self.survey)
                || (spread.removable.is_none()
                    && spread.squares < F32_VARIATION * self.survey.squares()),
            may_halve: precision == Precision::Auto
                && !self.is_sparse()
                && self.spec.core != Core::Binary
                && self.has_many_passes(),
            in_chunks: data.chunks().is_some(),
            begun_in: self.session.journal.recall(FORMAT_KEY)?,
        })
    }
}
