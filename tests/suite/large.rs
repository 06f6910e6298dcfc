//! Arrays that do not fit where they are fitted give the result of those that do.

use multiway::{Core, Device, Error, FitOptions, Init, Model, NpyFile, Precision};
use ndarray::{ArrayD, ShapeBuilder};

use crate::folder::Folder;
use crate::suite::{Need, Suite, name_of, tests};
use crate::support::*;

const SHAPE: [usize; 3] = [96, 80, 72];
const CELLS: usize = 96 * 80 * 72;

pub fn register(suite: &mut Suite) {
    tests!(suite, plain:
        a_streamed_file_gives_the_same_fit,
        a_streamed_file_reaches_the_same_optimum_from_a_sketch,
        cleaning_and_any_type_of_file_stream_too,
        too_little_memory_is_refused_with_the_figure,
        a_file_that_changes_is_refused,
    );
    macro_rules! on_a_gpu {
        ($($test:ident),+) => { $(suite.add(name_of(&$test), &[Need::Gpu], $test);)+ };
    }
    on_a_gpu!(a_capped_gpu_gives_the_same_fit, auto_halves_what_then_fits, gpus_share_the_slabs);
}

/// A few sweeps from one random start: any difference in a pass shows in the result.
fn brief(device: Device, modes: &str, core: Core) -> FitOptions {
    let mut options = on(device, model(modes, core));
    (options.starts, options.init, options.max_iter, options.tol) = (Some(1), Init::Random, 4, 0.0);
    options
}

/// The models that start without a look at the whole data, or with only a short one.
fn models() -> impl Iterator<Item = (&'static str, Core)> {
    let more = [
        ("components:3+nonnegative,components:3,components:3", Core::Diagonal),
        ("components:3,components:2+nonnegative,components:2", Core::Free),
    ];
    let chosen = MODELS.into_iter().filter(|(name, ..)| ["cp", "tucker"].contains(name));
    chosen.map(|(_, modes, core)| (modes, core)).chain(more)
}

fn fit_file(data: &ArrayD<f64>, options: &FitOptions, memory: usize) -> Model {
    let (folder, mut options) = (Folder::new(), options.clone());
    folder.save("data.npy", data);
    options.memory = Some(memory);
    let file = NpyFile::open(folder.path("data.npy")).unwrap();
    let model = multiway::fit(file.array().unwrap(), &options).unwrap();
    assert!(model.summary().streamed > 0.4, "{}", model.summary().streamed);
    model
}

fn a_streamed_file_gives_the_same_fit() {
    for (modes, core) in models() {
        let (data, mut options) =
            (plant(&SHAPE, &model(modes, core), 0.3).data, brief(Device::Cpu, modes, core));
        if modes.contains('+') && core == Core::Free {
            options.init = Init::Model(multiway::fit(&data, &options).unwrap().into());
        }
        let (whole, streamed) =
            (multiway::fit(&data, &options).unwrap(), fit_file(&data, &options, CELLS * 2));
        assert_near(streamed.summary().loss, whole.summary().loss, 1e-10);
        assert_same_model(&streamed, &whole, 1.0, 1e-7);
    }
    let table = plant(&[CELLS / 16, 16], &model("partition:5,full", Core::Free), 2.0).data;
    let mut options = brief(Device::Cpu, "partition:5,full", Core::Free);
    options.init = Init::Model(multiway::fit(&table, &options).unwrap().into());
    options.max_iter = 100;
    let streamed = fit_file(&table, &options, CELLS * 8);
    assert_same_model(&streamed, &multiway::fit(&table, &options).unwrap(), 1.0, 1e-10);
}

fn a_streamed_file_reaches_the_same_optimum_from_a_sketch() {
    for (name, modes, core) in MODELS {
        let (data, mut options) =
            (plant(&SHAPE, &model(modes, core), 0.1).data, on(Device::Cpu, model(modes, core)));
        options.starts = Some(2);
        let memory = CELLS * if modes.contains("full") { 6 } else { 2 };
        let [whole, streamed] =
            [multiway::fit(&data, &options).unwrap(), fit_file(&data, &options, memory)];
        let (whole, streamed) = (whole.summary().loss, streamed.summary().loss);
        assert!(streamed < whole * (1.0 + 1e-7), "{name}: {streamed} is above {whole}");
    }
}

fn cleaning_and_any_type_of_file_stream_too() {
    let folder = Folder::new();
    let data = with_missing(&plant(&SHAPE, &model(MODELS[0].1, Core::Diagonal), 0.3).data, 0.2, 1);
    let mut fortran = ArrayD::zeros(data.raw_dim().f());
    fortran.assign(&data.mapv(|cell| cell as f32));
    folder.save("data.npy", &data);
    folder.save("weights.npy", &random(&SHAPE, 2));
    folder.save("fortran.npy", &fortran);
    folder.save("counts.npy", &data.mapv(|cell| (cell * 1e4) as i32));
    for line in [
        "data.npy --exclude 0=3,50 --exclude 2=:4 --center 0 --scale 1",
        "data.npy --weights weights.npy",
        "fortran.npy",
        "counts.npy --center 2",
    ] {
        let line =
            format!("fit {line} --model cp --rank 3 --starts 1 --init random --max-iter 4 --tol 0");
        let [whole, streamed] =
            ["", " --memory 800kB"].map(|cap| folder.json(&format!("{line}{cap}")));
        assert!(whole["streamed"] == 0.0 && streamed["streamed"].as_f64() > Some(0.5), "{line}");
        assert_near(streamed["loss"].as_f64().unwrap(), whole["loss"].as_f64().unwrap(), 1e-10);
    }
}

fn too_little_memory_is_refused_with_the_figure() {
    let (data, mut options) =
        (random(&[20_000, 6, 5], 0), brief(Device::Cpu, MODELS[0].1, Core::Diagonal));
    options.memory = Some(1 << 20);
    let Err(error @ Error::MemoryLimit { needed, .. }) = multiway::fit(&data, &options) else {
        panic!("it was not refused for its memory");
    };
    assert!(error.to_string().contains("MiB, but --memory is 1.00 MiB"), "{error}");
    options.memory = Some(needed as usize + 1);
    assert!(multiway::fit(&data, &options).is_ok());
}

fn a_file_that_changes_is_refused() {
    let (folder, mut options) = (Folder::new(), brief(Device::Cpu, MODELS[0].1, Core::Diagonal));
    folder.save("data.npy", &random(&SHAPE, 0));
    options.memory = Some(CELLS);
    let file = NpyFile::open(folder.path("data.npy")).unwrap();
    let shorten = || {
        std::fs::File::options()
            .write(true)
            .open(folder.path("data.npy"))
            .unwrap()
            .set_len(9999)
            .unwrap()
    };
    let outcome =
        multiway::fit_with(file.array().unwrap(), &options, &AfterSweeps::new(2, shorten));
    assert_refused(outcome, "data.npy: it changed while it was being fitted");
}

fn a_capped_gpu_gives_the_same_fit() {
    let table = ("partition:5,full", Core::Free);
    for ((modes, core), missing) in models().take(3).chain([table]).zip([0.0, 0.0, 0.2, 0.0]) {
        let shape: &[usize] = if modes == table.0 { &[CELLS / 256, 256] } else { &SHAPE };
        let data = with_missing(&plant(shape, &model(modes, core), 0.3).data, missing, 1)
            .mapv(|cell| cell as f32);
        let mut options = brief(Device::Gpu, modes, core);
        options.precision = Precision::F32;
        let whole = multiway::fit(&data, &options).unwrap();
        options.memory = Some(CELLS);
        let capped = multiway::fit(&data, &options).unwrap();
        let summary = capped.summary();
        assert!(
            summary.streamed > 0.75 && summary.device_peak_bytes.unwrap() <= CELLS,
            "{summary:?}"
        );
        assert_near(summary.loss, whole.summary().loss, 1e-5);
        assert_same_model(&capped, &whole, 1.0, 1e-3);
    }
}

fn auto_halves_what_then_fits() {
    let (modes, core) = (MODELS[1].1, MODELS[1].2);
    let (data, mut options) =
        (plant(&SHAPE, &model(modes, core), 0.3).data, on(Device::Cpu, model(modes, core)));
    options.starts = Some(1);
    let exact = multiway::fit(&data, &options).unwrap();
    (options.device, options.memory) = (Device::Gpu, Some(CELLS * 4));
    let halved = multiway::fit(&data, &options).unwrap();
    let summary = halved.summary();
    assert_eq!((summary.precision, summary.streamed), (Precision::F16, 0.0));
    assert!(summary.finishing_iterations > 0);
    assert_near(summary.loss, exact.summary().loss, 1e-8);
}

fn gpus_share_the_slabs() {
    for (name, modes, core) in MODELS {
        let data = plant(&crate::support::SHAPE, &model(modes, core), 0.3).data;
        let mut options = brief(Device::Gpu, modes, core);
        let one = multiway::fit(&data, &options).unwrap();
        options.gpus = vec![0, 0, 0];
        let three = multiway::fit(&data, &options).unwrap();
        assert!(three.summary().device_name.starts_with("3 GPUs"), "{name}");
        assert_near(three.summary().loss, one.summary().loss, 1e-4);
    }
}
