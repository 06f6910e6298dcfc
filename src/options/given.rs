//! Checks what the user gives of a model against the data.

use std::collections::HashSet;

use ndarray::{Array2, ArrayD, Axis};

use super::Input;
use crate::data::{Data, Dropped, describe_shape, without};
use crate::reduction::Spec;
use crate::{Error, Result};

/// Modes that share a factor are matched by position, which their names may contradict.
pub fn check_shared_names(spec: &Spec, data: &Data<'_>) -> Result<()> {
    for (mode, names) in data.names().into_iter().flatten().enumerate() {
        let owner = spec.sharing(mode)[0];
        let theirs =
            data.names().and_then(|all| all[owner].elements.as_ref()).filter(|_| owner != mode);
        let Some((own, theirs)) = names.elements.as_ref().zip(theirs) else { continue };
        let known: HashSet<_> = theirs.iter().collect();
        if let Some((name, _)) =
            own.iter().zip(theirs).find(|(own, theirs)| own != theirs && known.contains(own))
        {
            return Err(Error::Input(format!(
                "modes {owner} and {mode} share a factor, but have {name} in different places; put their elements in one order"
            )));
        }
    }
    Ok(())
}

/// A mode's fixed factor or covariates, with or without rows for the excluded elements.
pub fn given_matrix(
    input: Option<&Input>,
    spec: &Spec,
    shape: &[usize],
    excluded: &Dropped,
    mode: usize,
) -> Result<Option<Array2<f64>>> {
    let own = spec.constraints[mode];
    let flag = if own.fixed { "fixed" } else { "span" };
    let Some(input) = input else {
        let needed = (own.fixed || own.span) && own.same.is_none();
        return if needed {
            Err(Error::Usage(format!("+{flag} needs its matrix; give --{flag} {mode}=FILE")))
        } else {
            Ok(None)
        };
    };
    let array = input.read(flag)?;
    let (found, rank) =
        (describe_shape(array.shape()), spec.modes[mode].rank().filter(|_| own.fixed));
    let matrix = if array.ndim() == 1 { array.insert_axis(Axis(1)) } else { array };
    let matrix = matrix.into_dimensionality().ok().filter(|matrix: &Array2<f64>| {
        !matrix.is_empty() && rank.is_none_or(|rank| rank == matrix.ncols())
    });
    match matrix {
        Some(matrix) if matrix.nrows() == shape[mode] => {
            Ok(Some(without(matrix, &excluded[mode..=mode])))
        }
        Some(matrix) if matrix.nrows() == shape[mode] - excluded[mode].len() => Ok(Some(matrix)),
        _ => Err(Error::Input(format!(
            "--{flag} gives mode {mode} an array of {found}; give a row for each of its {} elements{}",
            shape[mode],
            rank.map_or(String::new(), |rank| format!(
                " and a column for each of its {rank} components"
            ))
        ))),
    }
}

pub fn pattern(
    input: &Input,
    spec: &Spec,
    shape: &[usize],
    excluded: &Dropped,
) -> Result<ArrayD<bool>> {
    let (array, needed) = (input.read("core-pattern")?, spec.core_shape(shape));
    if array.shape() != needed {
        let (found, needed) = (describe_shape(array.shape()), describe_shape(&needed));
        return Err(Error::Input(format!(
            "--core-pattern is {found}, but the core is {needed}; give it that shape"
        )));
    }
    Ok(without(array.mapv(|cell| cell != 0.0), &spec.in_core(excluded)))
}
