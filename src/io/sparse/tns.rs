//! `.tns`: an entry on each line, as FROSTT publishes them. The shape may be declared before, as
//! the Tensor Toolbox does.

use std::io::BufRead;

use super::coordinates::Lines;
use super::{Fault, quoted};
use crate::data::{MAX_MODES, Sparse};

pub fn read(text: &mut dyn BufRead) -> Result<Sparse, Fault> {
    let mut lines = Lines::new(text);
    let words = lines.words()?;
    let (modes, header) = match &words[..] {
        [] => return Err("it has no entries; give one on each line".to_string().into()),
        [kind] if kind == "sptensor" => (lines.counts(1, "the number of modes")?[0], true),
        [kind] if ["tensor", "ktensor", "matrix"].contains(&&**kind) => {
            let advice = "save a sptensor, or the array with numpy.save";
            return Err(format!("it holds a Tensor Toolbox {kind}; {advice}").into());
        }
        [modes] if let Ok(modes) = modes.parse() => (modes, true),
        _ => (words.len() - 1, false),
    };
    if !(2..=MAX_MODES).contains(&modes) {
        return Err(format!(
            "line {} is {}; give 2 to {MAX_MODES} indices and a value, with spaces between them",
            lines.number,
            quoted(&lines.line)
        )
        .into());
    }
    let (mut shape, mut count) = (None, None);
    if header {
        shape = Some(lines.counts(modes, "the size of each mode")?);
        if let [only] = &lines.words()?[..] {
            count = only.parse().ok();
        }
        if count.is_some() {
            lines.advance()?;
        }
    }
    let body = lines.body(modes, true)?;
    let first = u32::from(body.zero.is_none());
    let reach = || body.greatest[..modes].iter().map(|own| (own.0 + 1 - first) as usize).collect();
    let shape: Vec<usize> = shape.unwrap_or_else(reach);
    Ok(Sparse::of(&shape, body.within(&shape, first, count)?)?)
}
