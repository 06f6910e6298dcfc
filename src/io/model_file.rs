//! The model file: a `.npz` of plain arrays, with a description in `model.json`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::Path;

use ndarray::{ArrayD, ArrayViewD};
use serde::{Deserialize, Serialize};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{atomic, npy};
use crate::data::{ModeNames, Multipliers, Preprocessing, Scheme, describe_shape, with_size};
use crate::reduction::{Mode, Model, Reduced, Spec, Summary, UNASSIGNED};
use crate::{Error, Result, memory};

const FORMAT_VERSION: u64 = 1;
const DESCRIPTION: &str = "model.json";
/// More than any description or array header needs.
const DESCRIPTION_BYTES: u64 = 1 << 28;
const HEADER_BYTES: u64 = 1 << 16;

#[derive(Serialize, Deserialize)]
struct Description {
    format_version: u64,
    /// The command whose model this is.
    kind: String,
    written_by: String,
    shape: Vec<usize>,
    model: Spec,
    /// The names of the modes and their elements, where the data had any.
    names: Option<Vec<ModeNames>>,
    preprocessing: Steps,
    options: serde_json::Value,
    result: Summary,
}

/// The modes that have an array `offsets_N` or `scales_N`, and the cleaning.
#[derive(Serialize, Deserialize)]
struct Steps {
    center: Vec<usize>,
    scale: Vec<usize>,
    #[serde(default)]
    excluded: BTreeMap<usize, Vec<usize>>,
    /// The shape of the array `blanked`, if there is one.
    #[serde(default)]
    blanked: Option<Vec<usize>>,
    #[serde(default)]
    log: bool,
    /// The mode and the scheme of each array `multipliers_K`.
    #[serde(default)]
    multipliers: Vec<(usize, Scheme)>,
}

impl Model {
    /// Writes the model file. An existing file is replaced in one step, or else left whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        atomic::write(path.as_ref(), |file| self.write_to(file))
    }

    pub(crate) fn write_to(&self, file: impl Write + Seek) -> io::Result<()> {
        let Preprocessing { excluded, weighting, blanked, offsets, scales } = &self.preprocessing;
        let description = Description {
            format_version: FORMAT_VERSION,
            kind: "fit".into(),
            written_by: concat!("multiway ", env!("CARGO_PKG_VERSION")).into(),
            shape: self.shape.clone(),
            model: self.spec.clone(),
            names: self.names.clone(),
            preprocessing: Steps {
                center: offsets.keys().copied().collect(),
                scale: scales.keys().copied().collect(),
                excluded: excluded.clone(),
                blanked: blanked.as_ref().map(|blanked| blanked.shape().to_vec()),
                log: weighting.log,
                multipliers: weighting
                    .multipliers
                    .iter()
                    .map(|own| (own.mode, own.scheme))
                    .collect(),
            },
            options: self.options.clone(),
            result: self.summary.clone(),
        };
        let mut reals: Vec<(String, ArrayViewD<'_, f64>)> = vec![("core".into(), self.core.view())];
        let modes = || 0..self.shape.len();
        reals.extend(modes().filter_map(|mode| {
            Some((format!("factor_{mode}"), self.factor(mode)?.view().into_dyn()))
        }));
        reals.extend(
            offsets.iter().map(|(mode, offsets)| (format!("offsets_{mode}"), offsets.view())),
        );
        reals.extend(
            scales
                .iter()
                .map(|(mode, scales)| (format!("scales_{mode}"), scales.view().into_dyn())),
        );

        let multipliers = weighting.multipliers.iter().map(|own| own.values.view().into_dyn());
        reals.extend((0..).map(|number| format!("multipliers_{number}")).zip(multipliers));

        let mut archive = ZipWriter::new(file);
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .large_file(true);
        for (name, array) in reals {
            archive.start_file(format!("{name}.npy"), options)?;
            npy::encode(array, &mut archive)?;
        }
        for (mode, labels) in modes().filter_map(|mode| Some((mode, self.labels(mode)?))) {
            archive.start_file(format!("labels_{mode}.npy"), options)?;
            npy::encode(npy::signed_labels(labels).view().into_dyn(), &mut archive)?;
        }
        if let Some(blanked) = blanked {
            archive.start_file("blanked.npy", options)?;
            npy::encode(blanked.view(), &mut archive)?;
        }
        archive.start_file(DESCRIPTION, options)?;
        serde_json::to_writer_pretty(&mut archive, &description)?;
        Ok(archive.finish().map(drop)?)
    }

    /// Reads a model file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = File::open(path).map_err(Error::reading(path))?;
        Self::read_from(BufReader::new(file), path)
    }

    pub(crate) fn read_from(file: impl Read + Seek, path: &Path) -> Result<Self> {
        let archive = ZipArchive::new(file).map_err(damaged);
        archive
            .and_then(|archive| Reader { archive, gaps: false }.model())
            .map_err(|problem| Error::Format { path: path.into(), problem })
    }
}

fn damaged(cause: impl std::fmt::Display) -> String {
    format!(
        "this is not a whole model file ({cause}); copy it again, or write one with multiway fit -o"
    )
}

struct Reader<R> {
    archive: ZipArchive<R>,
    /// Whether cells may be NaN.
    gaps: bool,
}

impl<R: Read + Seek> Reader<R> {
    fn model(mut self) -> Result<Model, String> {
        let json: serde_json::Value =
            serde_json::from_slice(&self.member(DESCRIPTION, DESCRIPTION_BYTES)?)
                .map_err(damaged)?;
        if let Some(version) =
            json["format_version"].as_u64().filter(|&version| version > FORMAT_VERSION)
        {
            return Err(format!(
                "it has format version {version}, and this release reads up to {FORMAT_VERSION}; upgrade multiway"
            ));
        }
        let Description {
            shape, model: spec, names, preprocessing: steps, options, result, ..
        } = serde_json::from_value(json).map_err(damaged)?;
        spec.check(&shape).map_err(damaged)?;
        names.iter().try_for_each(|names| ModeNames::check(names, &shape)).map_err(damaged)?;
        if let Some(mode) = steps
            .center
            .iter()
            .chain(&steps.scale)
            .chain(steps.multipliers.iter().map(|own| &own.0))
            .find(|&&mode| mode >= shape.len())
        {
            return Err(damaged(format!("it preprocesses a mode {mode} that it does not have")));
        }

        let listed = |lists: &BTreeMap<usize, Vec<usize>>, among_fitted: bool| {
            lists.iter().all(|(&mode, list)| {
                let size =
                    shape.get(mode).map(|size| size + if among_fitted { 0 } else { list.len() });
                list.is_sorted_by(|a, b| a < b) && list.last().copied() < size
            })
        };
        let suits = |own: &Vec<usize>| {
            own.len() == shape.len()
                && own.iter().zip(&shape).all(|(own, size)| [1, *size].contains(own))
        };
        if !(listed(&steps.excluded, false)
            && listed(&result.unobserved, true)
            && steps.blanked.iter().all(suits))
        {
            return Err(damaged("it leaves out elements or cells that it does not have"));
        }
        // NaN stands only for what had no observed cell.
        self.gaps = result.missing_cells > 0;

        let core = self.array("core", &spec.core_shape(&shape))?;
        let reduced = (0..shape.len())
            .map(|mode| self.reduced(mode, spec.modes[mode], shape[mode]))
            .collect::<Result<_, _>>()?;
        let mut preprocessing = Preprocessing { excluded: steps.excluded, ..Default::default() };
        if let Some(shape) = steps.blanked {
            preprocessing.blanked = Some(self.array("blanked", &shape)?.mapv(|cell| cell != 0.0));
        }
        preprocessing.weighting.log = steps.log;
        for (number, (mode, scheme)) in steps.multipliers.into_iter().enumerate() {
            let values =
                self.array(&format!("multipliers_{number}"), &[shape[mode]])?.into_iter().collect();
            preprocessing.weighting.multipliers.push(Multipliers { mode, scheme, values });
        }
        for mode in steps.center {
            preprocessing
                .offsets
                .insert(mode, self.array(&format!("offsets_{mode}"), &with_size(&shape, mode, 1))?);
        }
        for mode in steps.scale {
            let scales = self.array(&format!("scales_{mode}"), &[shape[mode]])?;
            if !scales.iter().all(|&scale| scale > 0.0) {
                return Err(damaged(format!("scales_{mode} is not positive")));
            }
            preprocessing.scales.insert(mode, scales.into_iter().collect());
        }
        Ok(Model { spec, shape, reduced, core, names, preprocessing, options, summary: result })
    }

    fn reduced(&mut self, mode: usize, kind: Mode, size: usize) -> Result<Reduced, String> {
        Ok(match kind {
            Mode::Full => Reduced::Full,
            Mode::Components(rank) => {
                let factor = self.array(&format!("factor_{mode}"), &[size, rank])?;
                Reduced::Components(factor.into_dimensionality().map_err(damaged)?)
            }
            Mode::Partition(clusters) => {
                let labels = self.array(&format!("labels_{mode}"), &[size])?;
                if labels
                    .iter()
                    .any(|label| label.fract() != 0.0 || !(-1.0..clusters as f64).contains(label))
                {
                    return Err(damaged(format!(
                        "labels_{mode} holds a number that is no cluster"
                    )));
                }
                Reduced::Partition(
                    labels
                        .iter()
                        .map(|&label| if label < 0.0 { UNASSIGNED } else { label as u32 })
                        .collect(),
                )
            }
        })
    }

    /// An array of the shape that the description implies.
    fn array(&mut self, name: &str, shape: &[usize]) -> Result<ArrayD<f64>, String> {
        let cell_bytes = shape.iter().fold(8.0, |bytes, &size| bytes * size as f64);
        memory::require(name, 2.0 * cell_bytes).map_err(|error| error.to_string())?;
        let bytes = self.member(&format!("{name}.npy"), cell_bytes as u64 + HEADER_BYTES)?;
        let array = npy::parse(&bytes, None).map_err(|problem| format!("in {name}, {problem}"))?;
        if array.shape() != shape {
            let (actual, expected) = (describe_shape(&array.shape()), describe_shape(shape));
            return Err(damaged(format!("{name} is {actual}, not {expected}")));
        }
        let array = array.to_ndarray().map_err(damaged)?;
        if array.iter().all(|cell| cell.is_finite() || (self.gaps && cell.is_nan())) {
            Ok(array)
        } else {
            Err(damaged(format!("{name} is not finite")))
        }
    }

    fn member(&mut self, name: &str, limit: u64) -> Result<Vec<u8>, String> {
        let (member, mut bytes) = (
            self.archive.by_name(name).map_err(|_| damaged(format!("it has no {name}")))?,
            Vec::new(),
        );
        // A member that is stored as it is cannot be larger than the file.
        let limit = limit.max(member.compressed_size());
        member.take(limit).read_to_end(&mut bytes).map_err(damaged)?;
        Ok(bytes)
    }
}
