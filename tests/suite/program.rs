//! The program as a user meets it: exit status, both streams, and the files it leaves.

use std::fs;
use std::process::Command;

use multiway::Model;

use crate::folder::Folder;
use crate::suite::{Need, Suite, tests};
use crate::support::assert_near;

pub fn register(suite: &mut Suite) {
    tests!(suite, plain:
        help_and_models,
        simulate_then_fit,
        clean_fit_predict_and_impute,
        links_from_tables_to_rankings,
        failures_leave_the_output_whole,
        every_type_and_order_of_npy_is_read,
        bench_reports_every_workload,
    );
    #[cfg(target_os = "linux")]
    tests!(suite, plain: without_a_gpu, ctrl_c_saves_the_best_so_far);
    suite.add("program::devices_lists_the_adapters", &[Need::Gpu], || {
        let adapters = multiway::backend::Adapter::all();
        assert_eq!(Folder::new().json("devices")["adapters"][0]["name"], adapters[0].name);
    });
}

impl Folder {
    /// Compares each line's status and streams with `snapshots/NAME.snap`.
    fn snapshot(&self, name: &str, lines: &[&str]) {
        let run = |line: &&str| {
            let output = self.command(line).output().unwrap();
            let [out, err] = [output.stdout, output.stderr].map(|s| String::from_utf8(s).unwrap());
            let err: String = err.lines().map(|line| format!("! {line}\n")).collect();
            format!("$ multiway {line}\n{out}{err}[status {}]\n\n", output.status.code().unwrap())
        };
        let transcript: String = lines.iter().map(run).collect();
        let filters = vec![
            (r"(?m)^(Time +).*$", "$1[seconds]"),
            (r"cpu \(.*threads?\)", "cpu ([vectors and threads])"),
            (r"after \d+ sweeps", "after [some] sweeps"),
        ];
        insta::with_settings!(
            { filters => filters, prepend_module_to_snapshot => false, omit_expression => true },
            { insta::assert_snapshot!(name, transcript) }
        );
    }
}

fn help_and_models() {
    Folder::new().snapshot(
        "help",
        &[
            "-h",
            "fit -h",
            "predict -h",
            "impute -h",
            "similar -h",
            "relate -h",
            "simulate -h",
            "models",
        ],
    );
}

fn simulate_then_fit() {
    let folder = Folder::with_data();
    folder.snapshot(
        "fits",
        &[
            "fit data.npy --model PARAFAC --rank 2 -o cp.npz",
            "fit data.npy --model cp --rank 2 --starts 1 --init random --max-iter 1",
            "simulate --shape 30,6,5 --modes partition:3,components:2,full -o panel.npy",
            "fit panel.npy --modes partition:3,components:2,full --center 0 --scale 2",
        ],
    );
    let [fitted, truth] =
        ["cp.npz", "data.truth.npz"].map(|f| Model::load(folder.path(f)).unwrap());
    assert!(fitted.summary().loss < truth.summary().loss);
    let again = folder.json("fit data.npy --model cp --rank 2 --init cp.npz");
    assert_near(again["loss"].as_f64().unwrap(), fitted.summary().loss, 1e-8);
    assert_eq!((&again["device"], &again["precision"]), (&"cpu".into(), &"f64".into()));
}

fn links_from_tables_to_rankings() {
    let folder = Folder::new();
    let texts = ["cat dog cat", "dog cat pet", "pet dog", "oak elm", "elm oak oak pet", "elm fir"];
    let words = (0..)
        .zip(texts)
        .flat_map(|(n, text)| text.split(' ').map(move |word| format!("d{n},{word}\n")));
    fs::write(folder.path("words.csv"), format!("paper,word\n{}", String::from_iter(words)))
        .unwrap();
    fs::write(folder.path("by.csv"), "paper,author\nd0,Ann\nd1,Ann\nd2,A.\nd3,Bo\nd4,Bo\nd5,Cy\n")
        .unwrap();
    folder.snapshot(
        "links",
        &[
            "fit words.csv --model lsi --rank 2 --min-count word=2 --log --idf word -o lsi.npz",
            "topics lsi.npz --top 2",
            "similar lsi.npz --query word=Cat,fish --top 3",
            "predict lsi.npz words.csv -o scores.npy",
            "weigh words.csv --cosine paper -o weighted.csv",
            "relate words.csv by.csv --threshold 0.3 -o links.csv",
            "fit links.csv --model tophits --rank 2 --nonnegative --starts 1 -o cp.npz",
            "similar cp.npz --to author=Ann --groups by.csv --top 1",
            "similar cp.npz --to paper=d0,d1 --versus paper=d2",
            "similar cp.npz --to paper=d9",
            "fingerprints cp.npz --groups by.csv -o authors.csv",
            "fingerprints cp.npz --groups by.csv -o by.csv",
        ],
    );
    let saved = fs::read_to_string(folder.path("authors.csv")).unwrap();
    assert!(saved.starts_with("author,component_0,component_1\nAnn,"), "{saved}");
}

fn clean_fit_predict_and_impute() {
    let folder = Folder::new();
    folder.json("simulate --shape 6,41,11 --model nmf --rank 2 --missing 0.1 -o eem.npy");
    folder.json("simulate --shape 6,41,11 --model nmf --rank 2 --noise 0 --seed 1 -o weights.npy");
    let mix = "partition:2+partial,components:2+smooth=0.1,overlap:2";
    folder.json(&format!("simulate --shape 12,20,9 --modes {mix} -o mix.npy"));
    let cleaning = "--axis 1=250:450 --axis 2=240:300 --exclude 0=4 --exclude 1=:255 --scatter";
    folder.snapshot(
        "gaps",
        &[
            &format!("fit eem.npy --model cp --rank 2 --nonnegative {cleaning} -o eem.npz"),
            "predict eem.npz eem.npy -o scores.npy",
            "impute eem.npz eem.npy --draws 3 -o filled.npy",
            "predict eem.npz scores.npy",
            "impute eem.npz eem.npy -o eem.npy",
            "fit eem.npy --model cp --rank 2 --weights weights.npy -o weights.npy",
            &format!("fit mix.npy --modes {mix} --init mix.truth.npz"),
            "fit eem.npy --model cp --rank 2 --fixed 1=scores.npy",
            "fit eem.npy --model cp --rank 2 --exclude 9",
        ],
    );
    let fixed =
        folder.json("fit eem.npy --model cp --rank 2 --fixed 0=scores.npy --weights weights.npy");
    assert_eq!(
        (&fixed["spec"]["modes"][0], fixed["mean_weight"].is_f64()),
        (&"components:2+fixed".into(), true)
    );
    let first = folder.json("predict eem.npz eem.npy")["scores"][0][0].as_f64().unwrap();
    assert_near(
        first,
        Model::load(folder.path("eem.npz")).unwrap().factor(0).unwrap()[[0, 0]],
        1e-4,
    );
}

/// A `.npy` file of version 1.0.
fn npy(descriptor: &str, fortran: bool, shape: &str, cells: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': '{descriptor}', 'fortran_order': {order}, 'shape': {shape}}}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), cells].concat()
}

fn failures_leave_the_output_whole() {
    let folder = Folder::with_data();
    let whole = fs::read(folder.path("data.npy")).unwrap();
    let infinite: Vec<u8> = [1.0, 2.0, f64::INFINITY, 4.0].map(f64::to_le_bytes).concat();
    for (name, bytes) in [
        ("old.npz", &b"an earlier model"[..]),
        ("cut.npy", &whole[..1000]),
        ("empty.npy", &[]),
        ("text.npy", b"1,2,3,4,5,6\n7,8,9,10,11,12\n"),
        ("infinite.npy", &npy("<f8", false, "(2, 2)", &infinite)),
        ("huge.npy", &npy("<f8", false, "(4000000000, 4000000000, 9)", &infinite)),
        ("complex.npy", &npy("<c8", false, "(2, 2)", &infinite)),
    ] {
        fs::write(folder.path(name), bytes).unwrap();
    }
    let files = ["cut", "empty", "text", "infinite", "huge", "complex", "absent"];
    let files = files.map(|name| format!("fit {name}.npy --model cp --rank 1 -o old.npz"));
    let mut lines: Vec<&str> = files.iter().map(String::as_str).collect();
    lines.extend([
        "fit data.npy --model tucker --rank 2,2,9 -o old.npz",
        "fit data.npy --model cp -o old.npz",
        "fit data.npy --model pls --rank 2 -o old.npz",
        "fit data.npy --modes full,clusters:2,full -o old.npz",
        "fit data.npy --model cp --rank 2 --center 3 -o old.npz",
        "fit data.npy --model cp --rank 2 --init old.npz",
        "fit data.npy --model cp --rank 2 -o data.npy",
        "simulate --shape 100000,100000,100000 --model cp --rank 2 -o data.npy",
    ]);
    folder.snapshot("failures", &lines);
    assert_eq!(fs::read(folder.path("old.npz")).unwrap(), b"an earlier model");
    assert_eq!(fs::read(folder.path("data.npy")).unwrap(), whole);
    assert_eq!(fs::read_dir(folder.0.path()).unwrap().count(), 9);
}

fn every_type_and_order_of_npy_is_read() {
    let folder = Folder::new();
    // The rows (1, 0, 1) and (0, 0, 1), as one cluster: only the first column varies.
    let (by_rows, by_columns) = ([1, 0, 1, 0, 0, 1], [1, 0, 0, 0, 1, 1]);
    let mut ones: Vec<(String, Vec<u8>)> = vec![
        ("f2".into(), half::f16::ONE.to_le_bytes().into()),
        ("f4".into(), 1f32.to_le_bytes().into()),
        ("f8".into(), 1f64.to_le_bytes().into()),
        ("b1".into(), vec![1]),
    ];
    for (kind, bytes) in ["i", "u"].into_iter().flat_map(|kind| [1, 2, 4, 8].map(|n| (kind, n))) {
        ones.push((format!("{kind}{bytes}"), 1u64.to_le_bytes()[..bytes].into()));
    }
    for (code, mut one) in ones {
        for (order, fortran, cells) in [("<", false, by_rows), (">", true, by_columns)] {
            let cells = cells.map(|cell| one.iter().map(|byte| byte * cell).collect::<Vec<_>>());
            let file = npy(&format!("{order}{code}"), fortran, "(2, 3)", &cells.concat());
            fs::write(folder.path("data.npy"), file).unwrap();
            folder.json("fit data.npy --model kmeans --rank 1 -o model.npz");
            let centre = Model::load(folder.path("model.npz")).unwrap().core().clone();
            assert_eq!(centre.as_slice().unwrap(), [0.5, 0.0, 1.0], "{order}{code}");
            one.reverse();
        }
    }
}

fn bench_reports_every_workload() {
    let report = Folder::new().json("bench --shape 64 --rank 2 --device cpu");
    let rows = report["rows"].as_array().unwrap();
    let names = multiway::bench::WORKLOADS.iter().map(|workload| workload.name);
    assert!(rows.iter().map(|row| row["name"].as_str().unwrap()).eq(names));
    assert!(rows.iter().all(|row| row["timings"][0]["gb_per_second"].as_f64().unwrap() > 0.0));
    assert!(report["devices"][0]["limits"]["operations_per_second"].as_f64().unwrap() > 0.0);
}

#[cfg(target_os = "linux")]
fn without_a_gpu() {
    let folder = Folder::with_data();
    fs::write(folder.path("old.npz"), "an earlier model").unwrap();
    // Linux has no DirectX, so this leaves wgpu no adapter.
    let run = |line| folder.command(line).env("WGPU_BACKEND", "dx12").output().unwrap();
    let refused = run("fit data.npy --model cp --rank 2 --device gpu -o old.npz");
    assert_eq!(refused.status.code(), Some(1));
    assert_eq!(
        String::from_utf8(refused.stderr).unwrap(),
        "error: no GPU was found; install a Vulkan, Metal or DirectX 12 driver, or use --device cpu\n"
    );
    assert_eq!(fs::read(folder.path("old.npz")).unwrap(), b"an earlier model");
    assert!(String::from_utf8(run("devices").stdout).unwrap().contains("no GPU was found"));
}

#[cfg(target_os = "linux")]
fn ctrl_c_saves_the_best_so_far() {
    use std::process::Stdio;

    let folder = Folder::with_data();
    let mut command = folder.command("fit data.npy --model cp --rank 9 --starts 1000000 -o cp.npz");
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // Its handler is in place once it has started threads of its own.
    while fs::read_dir(format!("/proc/{}/task", child.id())).unwrap().count() < 3 {
        std::thread::yield_now();
    }
    assert!(
        Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap().success()
    );
    let output = child.wait_with_output().unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("the fit was interrupted"));
    assert!(Model::load(folder.path("cp.npz")).unwrap().summary().interrupted);
}
