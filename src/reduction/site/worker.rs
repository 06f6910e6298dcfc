//! Answers requests about one chunk, in the process that holds it.

use rayon::ThreadPool;

use super::remote::{Holding, Recipe, Request};
use super::{Holders, Site};
use crate::backend::{self, Backend, Device, Gpu, Shard};
use crate::codec::{decode, encode};
use crate::data::{Data, Source, Survey};
use crate::{Error, Result};

/// Where requests come from, and answers go.
pub trait Mailbox {
    /// Waits for the next request. There is none once the chunk is no longer needed.
    fn receive(&mut self) -> Option<Vec<u8>>;

    fn send(&mut self, answer: Result<Vec<u8>>);
}

/// Prepares a chunk by its recipe, and answers until the requests end. What a pass leaves on the
/// device, and in the dimension tree, stays for the next. `seat` is this worker's number on its machine.
pub fn serve(
    (cells, weights): (Data<'_>, Option<Data<'_>>),
    recipe: &[u8],
    (pool, seat): (&ThreadPool, usize),
    mailbox: &mut impl Mailbox,
) -> Result<()> {
    let Recipe { origin, dropped, heaviest, treatment, region, holding } = decode(recipe)?;
    let (cells, weights) = (cells.at(&origin), weights.map(|weights| weights.at(&origin)));
    let (data, unchecked) = match (weights, heaviest) {
        (Some(weights), Some(heaviest)) => (cells.with_checked_weights(weights, heaviest), None),
        (weights, _) => (cells, weights),
    };
    let data = data.without(&dropped)?;
    let source = treatment.of(&data);
    let Some(holding) = holding else {
        while let Some(request) = mailbox.receive() {
            mailbox.send(pool.install(|| match decode(&request)? {
                Request::Heaviest => {
                    encode(&unchecked.as_ref().map_or(Ok(0.0), Data::greatest_weight)?)
                }
                Request::Survey { with_checksum } => {
                    encode(&Survey::of_part(&source, with_checksum)?)
                }
                Request::Cells => encode(&source.read::<f64>(&region)),
                Request::Misfits { model, axis } => encode(&model.misfits(&source, axis)?),
                Request::Pass(_) => Err(out_of_turn()),
            }));
        }
        return Ok(());
    };

    let mut request = mailbox.receive();
    let mut passes = |site: Site| -> Result<()> {
        let load = || site.load_box(&source, region.clone(), &holding.usage);
        let shard = holding.usage.shard(pool.install(load)?, &site.room);
        while let Some(bytes) = &request {
            mailbox.send(Ok(pool.install(|| answer(&shard, &site, bytes))?));
            request = mailbox.receive();
        }
        Ok(())
    };
    let on = |device| holding.site(device, seat, &source);
    match on(holding.device).and_then(&mut passes) {
        Err(Error::Device(failure)) if holding.device == Device::Auto => {
            let site = on(Device::Cpu)?;
            site.log()
                .warnings
                .insert(format!("a worker went on with its CPU: {}", Error::cause(&failure)));
            passes(site)
        }
        outcome => outcome,
    }
}

fn answer(shard: &Shard<'_>, site: &Site, request: &[u8]) -> Result<Vec<u8>> {
    let Request::Pass(pass) = decode(request)? else { return Err(out_of_turn()) };
    let results = shard.answer(&pass)?;
    encode(&(results, &*site.log()))
}

fn out_of_turn() -> Error {
    Error::Input(
        "a chunk was not prepared for this request; use one release of multiway throughout".into(),
    )
}

impl Holding {
    /// The workers of a machine take the named GPUs in turn. Without any, `auto` takes the first if
    /// it is a real one.
    fn site(&self, device: Device, seat: usize, source: &Source<'_>) -> Result<Site> {
        let cells = source.data().cell_count();
        let gpu = match device {
            Device::Gpu | Device::Auto if !self.gpus.is_empty() => {
                Some(Gpu::numbered(self.gpus[seat % self.gpus.len()], self.real)?)
            }
            Device::Gpu => Some(Gpu::new(self.real)?),
            Device::Auto if Gpu::is_hardware_present() => Some(Gpu::new(self.real)?),
            _ => None,
        };
        let (backend, room): (Box<dyn Backend>, _) = match gpu {
            Some(gpu) => {
                self.plan.on_gpu(&gpu, cells, self.share).map(|room| (Box::new(gpu) as _, room))?
            }
            None => backend::open(device, self.real).map(|host| {
                let room = self.plan.on_host(&*host, cells);
                (host, room)
            })?,
        };
        Ok(Site::new(backend, room, Holders::Backend))
    }
}
