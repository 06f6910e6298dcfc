//! Takes elements out of small arrays, and puts gaps in their place.

use ndarray::{Array, Axis, RemoveAxis};

/// For each mode, elements in rising order.
pub type Dropped = [Vec<usize>];

/// The elements of a mode of `size` that are not `dropped`.
pub fn kept(size: usize, dropped: &[usize]) -> Vec<usize> {
    (0..size).filter(|element| dropped.binary_search(element).is_err()).collect()
}

/// The array without these elements of its leading modes. A mode of size 1 stands for all.
pub fn without<T: Clone, D: RemoveAxis>(mut array: Array<T, D>, dropped: &Dropped) -> Array<T, D> {
    for (mode, dropped) in dropped.iter().enumerate() {
        if !dropped.is_empty() && array.shape()[mode] > 1 {
            array = array.select(Axis(mode), &kept(array.shape()[mode], dropped));
        }
    }
    array.as_standard_layout().into_owned()
}

/// The inverse of [`without`], with `gap` in the cells that were dropped.
pub fn with_gaps<T: Clone, D: RemoveAxis>(
    mut array: Array<T, D>,
    dropped: &Dropped,
    gap: T,
) -> Array<T, D> {
    for (mode, dropped) in dropped.iter().enumerate().filter(|(_, list)| !list.is_empty()) {
        let mut shape = array.raw_dim();
        shape[mode] += dropped.len();
        let mut whole = Array::from_elem(shape, gap.clone());
        for (element, slice) in
            kept(whole.shape()[mode], dropped).into_iter().zip(array.axis_iter(Axis(mode)))
        {
            whole.index_axis_mut(Axis(mode), element).assign(&slice);
        }
        array = whole;
    }
    array
}
