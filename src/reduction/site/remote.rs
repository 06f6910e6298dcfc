//! Asks the workers that hold an array's chunks. Of any other array, the same questions are
//! answered here.

use ndarray::{ArrayD, ArrayViewD, Slice};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Log, Plan, Site, Usage};
use crate::Result;
use crate::backend::{Array, Block, Device, Kind, Pass, Shards};
use crate::codec::{decode, encode};
use crate::data::{Channel, Chunks, Region, Source, Survey, Treatment};
use crate::reduction::rebuild::Fitted;

/// What a worker makes of its chunk.
#[derive(Serialize, Deserialize)]
pub struct Recipe {
    /// The chunk's corner in the user's array, and the elements that it leaves out.
    pub origin: Vec<usize>,
    pub dropped: Vec<Vec<usize>>,
    pub heaviest: Option<f64>,
    pub treatment: Treatment,
    /// The box of the remaining cells that the requests are about.
    pub region: Region,
    /// For passes.
    pub holding: Option<Holding>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Holding {
    pub device: Device,
    /// The GPUs that the user has named.
    pub gpus: Vec<usize>,
    pub real: Kind,
    pub usage: Usage,
    pub plan: Plan,
    /// The part of its worker's memory that the chunk may take.
    pub share: f64,
}

#[derive(Serialize, Deserialize)]
pub enum Request<'a> {
    Heaviest,
    Survey { with_checksum: bool },
    Cells,
    Misfits { model: Fitted, axis: usize },
    Pass(Pass<'a>),
}

/// The chunks that meet a box, ready for requests.
struct Opened<'a> {
    channel: Box<dyn Channel + 'a>,
    /// What each has of that box.
    boxes: Vec<Region>,
}

impl<'a> Opened<'a> {
    fn new(
        (chunks, source): (&Chunks<'a>, &Source<'_>),
        wanted: &Region,
        holding: impl Fn(&Region) -> Option<Holding>,
    ) -> Result<Self> {
        let (mut boxes, mut recipes) = (Vec::new(), Vec::new());
        for chunk in chunks.iter() {
            let Some(part) = chunk.region.meet(wanted) else { continue };
            let recipe = Recipe {
                origin: chunk.origin,
                dropped: chunk.dropped,
                heaviest: source.data().heaviest(),
                treatment: source.treatment(&chunk.region),
                region: part.within(&chunk.region),
                holding: holding(&chunk.region),
            };
            recipes.push((chunk.number, encode(&recipe)?));
            boxes.push(part.within(wanted));
        }
        Ok(Self { channel: chunks.cluster.open(recipes)?, boxes })
    }

    fn ask<'r, T: DeserializeOwned>(
        &self,
        requests: impl Iterator<Item = (usize, Request<'r>)>,
    ) -> Result<Vec<T>> {
        let letters = requests.map(|(number, request)| Ok((number, encode(&request)?)));
        self.channel
            .ask(letters.collect::<Result<_>>()?)?
            .iter()
            .map(|answer| decode(answer))
            .collect()
    }
}

/// Each chunk's part of the box `wanted` with its answer, or `None` if the data are not in chunks.
fn ask_each<T: DeserializeOwned>(
    source: &Source<'_>,
    wanted: &Region,
    request: impl Fn(&Region) -> Request<'static>,
) -> Result<Option<Vec<(Region, T)>>> {
    let Some(chunks) = source.data().chunks() else { return Ok(None) };
    let opened = Opened::new((chunks, source), wanted, |_| None)?;
    let answers = opened.ask(opened.boxes.iter().map(request).enumerate())?;
    Ok(Some(opened.boxes.into_iter().zip(answers).collect()))
}

/// Checks the weights that lie beside the chunks, and returns the greatest.
pub fn heaviest(source: &Source<'_>) -> Result<f64> {
    let answers = ask_each(source, &Region::whole(source.extents()), |_| Request::Heaviest)?;
    Ok(answers.into_iter().flatten().map(|(_, own)| own).fold(0.0, f64::max))
}

/// Reads every cell once, and refuses data that no model could be fitted to.
pub fn survey(source: &Source<'_>) -> Result<Survey> {
    survey_with_checksum(source, false)
}

pub fn survey_with_checksum(source: &Source<'_>, with_checksum: bool) -> Result<Survey> {
    match ask_each(source, &Region::whole(source.extents()), |_| Request::Survey { with_checksum })?
    {
        Some(answers) => Survey::pooled(answers.into_iter().map(|(_, own)| own)),
        None => Survey::pooled([Survey::of_part(source, with_checksum)?]),
    }
}

/// The cells of a small box.
pub fn cells(source: &Source<'_>, region: &Region) -> Result<Vec<f64>> {
    let Some(answers) = ask_each::<Vec<f64>>(source, region, |_| Request::Cells)? else {
        return Ok(source.read(region).into_owned());
    };
    let mut cells = ArrayD::zeros(region.shape.clone());
    for (part, own) in answers {
        let own = ArrayViewD::from_shape(&*part.shape, &own).expect("the worker read this box");
        cells.slice_each_axis_mut(|axis| Slice::from(part.range(axis.axis.0))).assign(&own);
    }
    Ok(cells.into_raw_vec_and_offset().0)
}

/// `Σ w (x − model)²` over the observed cells of each element of `axis`.
pub fn misfits(source: &Source<'_>, model: &Fitted, axis: usize) -> Result<Vec<f64>> {
    let request = |part: &Region| Request::Misfits { model: model.within(part), axis };
    let Some(answers) = ask_each::<Vec<f64>>(source, &Region::whole(source.extents()), request)?
    else {
        return model.misfits(source, axis);
    };
    let mut misfits = vec![0.0; source.extents()[axis]];
    for (part, terms) in answers {
        misfits[part.range(axis)].iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
    }
    Ok(misfits)
}

struct Workers<'a> {
    opened: Opened<'a>,
    site: &'a Site,
}

impl Shards for Workers<'_> {
    fn run(&self, passes: Vec<(usize, Pass<'_>)>) -> Result<Vec<Vec<Block<'static>>>> {
        let requests = passes.into_iter().map(|(number, pass)| (number, Request::Pass(pass)));
        let (results, logs): (_, Vec<Log>) = self.opened.ask(requests)?.into_iter().unzip();
        logs.into_iter().for_each(|log| self.site.log().merge(log));
        Ok(results)
    }
}

/// A box of data in chunks, as an array whose slabs stay with their workers.
pub fn load<'a>(
    site: &'a Site,
    (device, gpus, plan): (Device, &[usize], Plan),
    source: &Source<'a>,
    whole: Region,
    usage: &Usage,
) -> Result<Array<'a>> {
    let chunks = source.data().chunks().expect("workers hold only data in chunks");
    let (cluster, real) = (chunks.cluster, site.backend.real());
    let holding = |chunk: &Region| {
        let share = (chunk.cells() as f64 * cluster.workers() as f64
            / source.data().cell_count() as f64)
            .min(1.0);
        Some(Holding {
            device,
            gpus: gpus.into(),
            real,
            usage: usage.clone(),
            plan: plan.for_chunk(share, cluster.spare_bytes()),
            share,
        })
    };
    let opened = Opened::new((chunks, source), &whole, holding)?;
    Ok(Array::sharded(site.backend(), whole.shape, opened.boxes.clone(), Workers { opened, site }))
}
