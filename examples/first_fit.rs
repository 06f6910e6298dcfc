//! Plants four clusters of people who differ on two components over eight variables, measured
//! on twelve occasions, and finds them again.

use multiway::{Core, Mode, ModelOptions, SimulateOptions};

fn main() -> multiway::Result<()> {
    let modes = [Mode::Partition(4), Mode::Components(2), Mode::Full];
    let hybrid = ModelOptions::custom(modes, Core::Free);
    let planted = multiway::simulate(&SimulateOptions::new(&[200, 8, 12], hybrid.clone()))?;

    let model = multiway::fit(&planted.data, &hybrid.into())?;

    println!("{} explains {:.2}%", model.spec(), 100.0 * model.summary().explained);
    println!("the planted clusters came back: {}", model.labels(0) == planted.truth.labels(0));
    Ok(())
}
