//! The model file: nothing is lost, its layout is as documented, and damage is named.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use multiway::{Core, FitOptions, Model};
use ndarray::{Array1, Array2};
use ndarray_npy::ReadNpyExt;
use zip::{ZipArchive, ZipWriter};

use crate::suite::{Suite, tests};
use crate::support::{MODELS, SHAPE, model, random};

pub fn register(suite: &mut Suite) {
    tests!(suite, plain: loses_nothing, holds_the_documented_members, damage_is_named);
}

fn saved(modes: &str, core: Core, path: &Path) -> Model {
    let mut options = FitOptions::from(model(modes, core));
    (options.center, options.scale, options.max_iter) = (vec![0], vec![2], 5);
    let fitted = multiway::fit(&random(&SHAPE, 0), &options).unwrap();
    fitted.save(path).unwrap();
    fitted
}

fn members(path: &Path) -> Vec<(String, Vec<u8>)> {
    let mut archive = ZipArchive::new(File::open(path).unwrap()).unwrap();
    let count = archive.len();
    let read = |index| {
        let (mut member, mut bytes) = (archive.by_index(index).unwrap(), Vec::new());
        member.read_to_end(&mut bytes).unwrap();
        (member.name().unwrap().to_string(), bytes)
    };
    (0..count).map(read).collect()
}

fn loses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.npz");
    for (_, modes, core) in MODELS {
        let fitted = saved(modes, core, &path);
        assert_eq!(Model::load(&path).unwrap(), fitted);
    }
}

fn holds_the_documented_members() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.npz");
    let fitted = saved("partition:4,components:2,full", Core::Free, &path);
    let (names, bytes): (Vec<_>, Vec<_>) = members(&path).into_iter().unzip();
    let arrays = ["core", "factor_1", "offsets_0", "scales_2", "labels_0"];
    assert_eq!(names[..5], arrays.map(|name| format!("{name}.npy")));
    assert_eq!(names[5..], ["model.json"]);
    assert_eq!(&Array2::<f64>::read_npy(&bytes[1][..]).unwrap(), fitted.factor(1).unwrap());
    let labels = Array1::<i64>::read_npy(&bytes[4][..]).unwrap().mapv(|label| label as u32);
    assert_eq!(labels.as_slice(), fitted.labels(0));
    let description: serde_json::Value = serde_json::from_slice(&bytes[5]).unwrap();
    assert_eq!(description["format_version"], 1);
    assert_eq!(description["model"]["modes"][0], "partition:4");
    assert_eq!(description["result"]["loss"], fitted.summary().loss);
}

fn damage_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let [path, changed] = ["model.npz", "changed.npz"].map(|name| folder.path().join(name));
    saved("partition:4,components:2,full", Core::Free, &path);
    let refusal = || Model::load(&changed).unwrap_err().to_string();

    let whole = fs::read(&path).unwrap();
    fs::write(&changed, &whole[..whole.len() / 2]).unwrap();
    assert!(refusal().contains("changed.npz: this is not a whole model file"));

    for (old, new, words) in [
        ("\"format_version\": 1", "\"format_version\": 99", "format version 99"),
        ("components:2", "components:3", "core is 4 × 2 × 12, not 4 × 3 × 12"),
        ("\"full\"", "\"components:12\"", "it has no factor_2.npy"),
    ] {
        let mut archive = ZipWriter::new(File::create(&changed).unwrap());
        for (name, mut bytes) in members(&path) {
            if name == "model.json" {
                bytes = String::from_utf8(bytes).unwrap().replace(old, new).into();
            }
            archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
            archive.write_all(&bytes).unwrap();
        }
        archive.finish().unwrap();
        assert!(refusal().contains(words), "{}", refusal());
    }
}
