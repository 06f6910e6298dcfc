//! The bands of scattered light in fluorescence data, which no product model describes.

use std::str::FromStr;

use ndarray::{ArrayD, IxDyn};
use serde::Serialize;

use super::{Data, ModeNames};
use crate::{Error, Result};

/// Which cells of an excitation–emission array to blank. Wavelengths and widths are in nm, and a
/// width reaches that far to either side. It parses from one width for all bands, or from a list
/// such as `rayleigh=15,raman=0`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Scatter {
    /// Around emission = excitation.
    pub rayleigh: f64,
    /// Around the solvent's Raman line.
    pub raman: f64,
    /// Around twice the wavelength of each band that is blanked.
    pub second: f64,
    /// The solvent's Raman shift, in 1/cm.
    pub shift: f64,
    /// The mode of the emission wavelengths, if its name or its range does not tell.
    pub emission: Option<String>,
    /// Likewise for excitation.
    pub excitation: Option<String>,
}

impl Default for Scatter {
    /// For water.
    fn default() -> Self {
        Self {
            rayleigh: 10.,
            raman: 5.,
            second: 10.,
            shift: 3400.,
            emission: None,
            excitation: None,
        }
    }
}

impl FromStr for Scatter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut scatter = Self::default();
        for item in text.split(',').filter(|&item| item != "auto") {
            let (key, value) = item.split_once('=').unwrap_or(("", item));
            let amount = || {
                let amount = value.trim().parse().ok().filter(|x| (0.0..=1e5).contains(x));
                amount.ok_or(format!(
                    "{value:?} is not a number from 0 to 100000; write 10, or rayleigh=15,raman=5"
                ))
            };
            match key.trim().to_lowercase().as_str() {
                "" => [scatter.rayleigh, scatter.raman, scatter.second] = [amount()?; 3],
                "rayleigh" => scatter.rayleigh = amount()?,
                "raman" => scatter.raman = amount()?,
                "second" => scatter.second = amount()?,
                "shift" => scatter.shift = amount()?,
                "emission" => scatter.emission = Some(value.into()),
                "excitation" => scatter.excitation = Some(value.into()),
                _ => {
                    return Err(format!(
                        "{key:?} is none of rayleigh, raman, second, shift, emission and excitation"
                    ));
                }
            }
        }
        Ok(scatter)
    }
}

impl Scatter {
    /// True in the bands, with size 1 in all but the two modes of wavelengths.
    pub(crate) fn bands(&self, data: &Data<'_>) -> Result<ArrayD<bool>> {
        let names = ModeNames::or_none(data.names(), data.shape().len());
        let [(emission, emitted), (excitation, exciting)] = self.wavelengths(&names)?;
        let mut shape = vec![1; names.len()];
        (shape[emission], shape[excitation]) = (emitted.len(), exciting.len());
        let in_band = |index: IxDyn| {
            let (light, source) = (emitted[index[emission]], exciting[index[excitation]]);
            let near = |centre: f64, width: f64| width > 0.0 && (light - centre).abs() <= width;
            let raman = 1e7 / (1e7 / source - self.shift);
            [(source, self.rayleigh), (raman, self.raman)].into_iter().any(|(centre, width)| {
                near(centre, width) || (width > 0.0 && near(2.0 * centre, self.second))
            })
        };
        Ok(ArrayD::from_shape_fn(shape, in_band))
    }

    /// The modes of emission and excitation, each with its values.
    fn wavelengths(&self, names: &[ModeNames]) -> Result<[(usize, Vec<f64>); 2]> {
        // No light of these instruments is shorter or longer.
        let values = |mode: usize| {
            names[mode]
                .numbers()
                .filter(|values| values.iter().all(|nm| (100.0..=3000.0).contains(nm)))
        };
        let mut spectral: Vec<usize> =
            (0..names.len()).filter(|&mode| values(mode).is_some()).collect();
        // Emitted light is the longer.
        let longest = |mode: usize| values(mode).into_iter().flatten().fold(0.0, f64::max);
        spectral.sort_by(|&a, &b| longest(b).total_cmp(&longest(a)));
        let told = |given: &Option<String>, prefix: &str| match given {
            Some(text) => ModeNames::find(names, text, "scatter").map(Some),
            None => Ok(spectral.iter().copied().find(|&mode| {
                names[mode]
                    .name
                    .as_ref()
                    .is_some_and(|name| name.to_lowercase().starts_with(prefix))
            })),
        };
        let modes =
            match (told(&self.emission, "em")?, told(&self.excitation, "ex")?, &spectral[..]) {
                (Some(emission), Some(excitation), _) => Some([emission, excitation]),
                (Some(known), None, &[a, b]) => Some([known, if known == a { b } else { a }]),
                (None, Some(known), &[a, b]) => Some([if known == a { b } else { a }, known]),
                (None, None, &[a, b]) if longest(a) > longest(b) => Some([a, b]),
                (.., [] | [_]) => None,
                _ => {
                    return Err(Error::Usage(
                    "--scatter cannot tell emission from excitation; say which modes they are, as \
                     in --scatter emission=1,excitation=2"
                        .into(),
                ));
                }
            };
        let both = modes
            .filter(|[a, b]| a != b)
            .and_then(|[a, b]| Some([(a, values(a)?), (b, values(b)?)]));
        both.ok_or_else(|| {
            Error::Usage(
                "--scatter needs two different modes of wavelengths, between 100 and 3000 nm; give them as in \
                 --axis 1=250:450 --axis 2=240:300"
                    .into(),
            )
        })
    }
}
