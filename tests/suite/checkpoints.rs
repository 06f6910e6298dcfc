//! A fit that is stopped anywhere goes on to the result that it would have had.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use multiway::backend::{Gpu, Kind};
use multiway::{Core, Device, Error, FitOptions, Model, Precision};
use ndarray::ArrayD;

use crate::folder::Folder;
use crate::suite::{Need, Suite, name_of, tests};
use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(suite, plain:
        every_model_resumes_to_the_same_bits,
        shortcuts_resume_to_the_same_bits,
        a_killed_program_resumes,
        another_fit_is_never_resumed,
    );
    suite.add(
        name_of(&a_gpu_resumes_to_the_same_bits),
        &[Need::Gpu],
        a_gpu_resumes_to_the_same_bits,
    );
    suite.add(name_of(&a_lost_gpu_loses_no_work), &[Need::Gpu], a_lost_gpu_loses_no_work);
}

#[track_caller]
fn assert_same_bits(a: &Model, b: &Model) {
    assert_same_model(a, b, 1.0, 0.0);
    let [a, b] = [a, b].map(Model::summary);
    assert_eq!((a.loss, a.iterations, &a.start_losses), (b.loss, b.iterations, &b.start_losses));
}

/// Fits in about so many `legs`, each cancelled and taken up by the next.
fn assert_resumes(data: &ArrayD<f64>, options: &FitOptions, legs: usize) {
    let counter = cancel_after(usize::MAX);
    let whole = multiway::fit_with(data, options, &counter).unwrap();
    let (folder, mut options, sweeps) =
        (Folder::new(), options.clone(), counter.heard.into_inner());
    options.checkpoint = Some(folder.path("fit.checkpoint"));
    for leg in 0..=20 * legs {
        let model = multiway::fit_with(data, &options, &cancel_after(sweeps / legs + 1)).unwrap();
        assert_eq!(model.summary().resumed, leg > 0);
        assert_eq!(folder.path("fit.checkpoint").exists(), model.summary().interrupted);
        if !model.summary().interrupted {
            assert!(leg > 0);
            return assert_same_bits(&model, &whole);
        }
    }
    panic!("the legs make no progress");
}

fn every_model_resumes_to_the_same_bits() {
    let constrained = [
        ("components:3+unimodal,components:3+nonnegative,components:3", Core::Diagonal),
        ("overlap:2,components:2+smooth=0.1,partition:3", Core::Free),
    ];
    for (modes, core) in MODELS.map(|(_, modes, core)| (modes, core)).into_iter().chain(constrained)
    {
        let (data, mut options) =
            (plant(&SHAPE, &model(modes, core), 2.0).data, on(Device::Cpu, model(modes, core)));
        (options.starts, options.max_iter, options.threads) = (Some(7), 200, Some(1));
        assert_resumes(&data, &options, 23);
        options.threads = Some(3);
        assert_resumes(&with_missing(&data, 0.1, 0), &options, 3);
    }
}

/// Compression, starts side by side, the dimension tree, bounds, and the finish in f64.
fn shortcuts_resume_to_the_same_bits() {
    let fits: [(&[usize], &str, usize, f64); 4] = [
        (&[70, 64, 60], "cp", 3, 1.0),
        (&[20, 18, 16, 14], "tucker", 3, 9.0),
        (&[130, 128, 127], "cp", 2, 0.01),
        (&[9000, 8], "kmeans", 6, 3.0),
    ];
    for (shape, name, rank, noise) in fits {
        let mut options = FitOptions::model(name, [rank]);
        (options.starts, options.device, options.threads) = (Some(3), Device::Cpu, Some(1));
        assert_resumes(&plant(shape, &options.model, noise).data, &options, 11);
    }
}

fn a_gpu_resumes_to_the_same_bits() {
    for (_, modes, core) in [MODELS[0], MODELS[5]] {
        let mut options = on(Device::Gpu, model(modes, core));
        (options.starts, options.max_iter) = (Some(2), 12);
        assert_resumes(&plant(&SHAPE, &options.model, 2.0).data, &options, 5);
    }
}

fn a_killed_program_resumes() {
    let folder = Folder::new();
    folder.save("data.npy", &random(&[90, 80, 75], 0));
    let line =
        "fit data.npy --modes partition:6,components:3,partition:4 --starts 6 --max-iter 80 -q -o";
    let clock = Instant::now();
    folder.json(&format!("{line} whole.npz"));
    let (time, mut resumed) = (clock.elapsed(), false);
    // Ever later moments, so that a slow machine gets to the end too.
    for (kills, moment) in random(&[200], 1).into_iter().enumerate() {
        let mut command = folder.command(&format!("{line} model.npz --checkpoint-every 0"));
        let mut child = command.stdout(Stdio::null()).spawn().unwrap();
        std::thread::sleep(
            Duration::from_millis(20) + time.mul_f64(moment * (0.1 + 0.01 * kills as f64)),
        );
        child.kill().unwrap();
        let status = child.wait().unwrap();
        assert!(status.success() || status.code().is_none() || cfg!(windows), "{status}");
        resumed |= folder.path("model.npz.checkpoint").exists();
        if status.success() {
            break;
        }
    }
    let [model, whole] =
        ["model.npz", "whole.npz"].map(|name| Model::load(folder.path(name)).unwrap());
    assert!(resumed && model.summary().warnings == whole.summary().warnings);
    assert_same_bits(&model, &whole);
    assert!(!folder.path("model.npz.checkpoint").exists());
}

fn another_fit_is_never_resumed() {
    let (folder, data) = (Folder::new(), random(&SHAPE, 0));
    let (mut options, path) = (FitOptions::model("cp", [3]), folder.path("model.npz.checkpoint"));
    options.checkpoint = Some(path.clone());
    multiway::fit_with(&data, &options, &cancel_after(5)).unwrap();
    let kept = fs::read(&path).unwrap();

    let mut swapped = data.clone();
    swapped.swap([0, 0, 0], [0, 0, 1]);
    assert_refused(multiway::fit(&swapped, &options), "it holds a fit of other data");
    let mut reseeded = options.clone();
    reseeded.seed = 1;
    assert_refused(multiway::fit(&data, &reseeded), "with other options");
    assert_eq!(fs::read(&path).unwrap(), kept);

    // The default file is passed over, and the user is told.
    folder.save("data.npy", &data);
    let afresh = folder.json("fit data.npy --model cp --rank 2 -o model.npz --checkpoint-every 0");
    assert_eq!(fs::read(&path).unwrap(), kept);
    assert!(
        afresh["resumed"] == false && afresh["warnings"].to_string().contains("was not resumed")
    );

    fs::write(&path, &kept[..kept.len() - 9]).unwrap();
    assert_refused(multiway::fit(&data, &options), "it is damaged");
    options.checkpoint = Some(folder.path("model.npz"));
    assert_refused(multiway::fit(&data, &options), "this is not a checkpoint");
}

/// Other tests would lose their device too, so this one runs alone in a process.
fn a_lost_gpu_loses_no_work() {
    const ALONE: &str = "MULTIWAY_TEST_ALONE";
    if std::env::var_os(ALONE).is_none() {
        let mut suite = std::process::Command::new(std::env::current_exe().unwrap());
        let output = suite
            .args(["--exact", name_of(&a_lost_gpu_loses_no_work)])
            .env(ALONE, "1")
            .output()
            .unwrap();
        return assert!(output.status.success(), "{output:?}");
    }
    let (folder, data, mut options) =
        (Folder::new(), random(&SHAPE, 0), FitOptions::model("cp", [3]));
    (options.starts, options.max_iter, options.tol, options.precision) =
        (Some(1), 40, 0.0, Precision::F32);
    let expected = multiway::fit(&data, &options).unwrap().summary().loss;
    // The pause lets the fit take note of its first 20 sweeps.
    let crash = || {
        let sweeps = std::sync::atomic::AtomicUsize::new(0);
        EverySweep(move || match sweeps.fetch_add(1, std::sync::atomic::Ordering::Relaxed) {
            19 => std::thread::sleep(Duration::from_millis(1500)),
            22 => Gpu::new(Kind::F32).unwrap().destroy(),
            count => assert!(count < 45, "the CPU began again"),
        })
    };

    options.gpus = vec![0];
    let model = multiway::fit_with(&data, &options, &crash()).unwrap();
    assert_eq!((model.summary().device, model.summary().iterations), (Device::Cpu, 40));
    assert!(
        model.summary().warnings.iter().any(|warning| warning.contains("went on with the CPU"))
    );
    assert_near(model.summary().loss, expected, 1e-5);

    (options.device, options.checkpoint) = (Device::Gpu, Some(folder.path("fit.checkpoint")));
    let failed = multiway::fit_with(&data, &options, &crash());
    assert!(matches!(failed, Err(Error::Device(_))));
    assert_refused(failed, "will go on from");
    let counter = cancel_after(usize::MAX);
    let model = multiway::fit_with(&data, &options, &counter).unwrap();
    assert!(model.summary().resumed && counter.heard.into_inner() <= 20);
    assert_near(model.summary().loss, expected, 1e-5);
}

struct EverySweep<F>(F);

impl<F: Fn() + Sync> multiway::Monitor for EverySweep<F> {
    fn progress(&self, _: multiway::Progress) {
        self.0();
    }
}
