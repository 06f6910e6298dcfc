//! Fills missing cells from a fitted model.

use ndarray::{ArrayD, Axis, Zip};
use serde::Serialize;

use super::Model;
use crate::data::{Data, Region, Source, with_gaps};
use crate::random::{generator, normal};
use crate::{Error, ImputeOptions, Input, Result, memory};

/// Data with their missing cells filled.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Imputation {
    /// In the shape of the data. With draws, a first mode counts them.
    #[serde(skip)]
    pub data: ArrayD<f64>,
    /// The cells that were missing or blanked, and now hold the model's value.
    pub filled: usize,
    /// Those that the model can say nothing about, which are NaN.
    pub unfilled: usize,
}

impl Model {
    /// `data` with the model's values in the cells that are missing or that the model blanks.
    ///
    /// The elements of one mode get their scores from their observed cells, as in
    /// [`transform_mode`](Self::transform_mode). So they may be the fitted ones or new ones.
    pub fn impute<'a>(
        &self,
        data: impl Into<Data<'a>>,
        options: &ImputeOptions,
    ) -> Result<Imputation> {
        Input::weigh(options.elements.weights.as_ref(), data.into(), |data| {
            self.fill(data, options)
        })
    }

    fn fill(&self, data: Data<'_>, options: &ImputeOptions) -> Result<Imputation> {
        let mode = options.elements.mode(self)?;
        let (data, _) = self.by_name(data, mode)?;
        let data = data.dense("filling every cell", "ask the model for single cells, with `at`")?;
        let dropped = self.exclusions(&data.shape(), mode)?;
        let deviation =
            self.summary.root_mean_square * (1.0 - self.summary.explained).max(0.0).sqrt();
        if options.draws == Some(0) || (options.draws.is_some() && self.summary.loss.is_nan()) {
            return Err(Error::Usage(
                "--draws must be at least 1, and needs a fitted model".into(),
            ));
        }
        let copies = 4.0 + options.draws.unwrap_or(0) as f64;
        memory::require("the filled data", 8.0 * copies * data.cell_count() as f64)?;

        let model = self.of_new(data.without(&dropped)?, mode)?;
        let fitted = with_gaps(model.reconstruct()?, &dropped, f64::NAN);
        let mut cells = {
            let cells = Source::new(&data).read(&Region::whole(data.extents())).into_owned();
            let cells =
                ArrayD::from_shape_vec(data.extents(), cells).expect("the count is the same");
            data.array_by_mode(cells).as_standard_layout().into_owned()
        };
        if let Some(blanked) = &self.preprocessing.blanked {
            let blanked =
                blanked.broadcast(model.shape()).expect("the shapes were compared").to_owned();
            cells.zip_mut_with(&with_gaps(blanked, &dropped, false), |cell, &blank| {
                *cell = if blank { f64::NAN } else { *cell }
            });
        }
        let missing = cells.is_nan();
        cells.zip_mut_with(&fitted, |cell, &fit| *cell = if cell.is_nan() { fit } else { *cell });
        let unfilled = cells.iter().filter(|cell| cell.is_nan()).count();
        let filled = missing.iter().filter(|&&missing| missing).count() - unfilled;
        let Some(draws) = options.draws else {
            return Ok(Imputation { data: cells, filled, unfilled });
        };

        let mut all = cells
            .broadcast([&[draws], cells.shape()].concat())
            .expect("a mode is added")
            .to_owned();
        for (index, mut draw) in (0..).zip(all.axis_iter_mut(Axis(0))) {
            let mut noise = normal(&mut generator(options.seed, index), model.shape()) * deviation;
            model.preprocessing.broadcast_scales(noise.ndim()).for_each(|scales| noise *= &scales);
            Zip::from(&mut draw).and(&missing).and(&with_gaps(noise, &dropped, 0.0)).for_each(
                |cell, &missing, noise| {
                    if missing {
                        *cell += noise;
                    }
                },
            );
        }
        Ok(Imputation { data: all, filled, unfilled })
    }
}
