//! Leaving out elements, and blanking the scatter bands.

use multiway::{Data, FitOptions, ForMode, ImputeOptions, ModeNames, Model, ModelOptions, Scatter};
use ndarray::{ArrayD, Axis};

use crate::suite::{Suite, tests};
use crate::support::{
    MODELS, SHAPE, assert_close, assert_near, assert_refused, assert_same_model, model, plant,
    random,
};

pub fn register(suite: &mut Suite) {
    tests!(suite, plain:
        excluding_is_deleting, elements_go_by_name_or_by_value, scatter_is_blanked_and_remembered,
        unclear_cleaning_is_refused,
    );
}

fn excluding_is_deleting() {
    for (_, modes, core) in MODELS {
        let mut data = plant(&SHAPE, &model(modes, core), 0.2).data;
        let rows: Vec<usize> = (0..24).filter(|i| ![2, 7].contains(i)).collect();
        let rest = data.select(Axis(0), &rows).select(Axis(2), &[2, 3, 4, 6, 7, 8, 9, 10, 11]);
        let mut options = FitOptions::from(model(modes, core));
        options.center = vec![0];
        let deleted = multiway::fit(&rest.as_standard_layout(), &options).unwrap();
        data[[7, 0, 3]] = f64::INFINITY;
        options.exclude = ["0=7,2", "2=:1", "2=5"].map(|text| text.parse().unwrap()).into();
        let excluded = multiway::fit(&data, &options).unwrap();
        assert_same_model(&excluded, &deleted, 1.0, 0.0);
        assert_eq!(excluded.preprocessing().excluded[&2], [0, 1, 5]);
        let new = data.select(Axis(0), &rows).as_standard_layout().into_owned();
        assert_eq!(
            excluded.transform(&new).unwrap(),
            deleted.transform(&rest.as_standard_layout()).unwrap()
        );
        data[[8, 0, 6]] = f64::INFINITY;
        assert_refused(multiway::fit(&data, &options), "cell [8, 0, 6] is infinite");
    }
}

fn elements_go_by_name_or_by_value() {
    let data = random(&[4, 11], 0);
    let named =
        |name: &str, elements| ModeNames { name: Some(name.into()), elements, time_type: None };
    let samples = ["a", "b, diluted", "c", "0"].map(Into::into).to_vec();
    let excluded = |mode: &str, list: &str| {
        let mut options = FitOptions::model("cp", [1]);
        options.axis.push("time=1:0".parse().unwrap());
        options.exclude.push(ForMode::new(mode, list));
        let data = Data::from(&data)
            .with_names(vec![named("sample", Some(samples.clone())), named("time", None)]);
        multiway::fit(data.unwrap(), &options).map(|fitted| {
            fitted.preprocessing().excluded.values().flatten().copied().collect::<Vec<_>>()
        })
    };
    assert_eq!(excluded("sample", "b, diluted").unwrap(), [1]);
    assert_eq!(excluded("0", "0, 1").unwrap(), [1, 3]);
    assert_eq!(excluded("sample", "a:c").unwrap(), [0, 1, 2]);
    assert_eq!(excluded("time", "0.3,0.7:").unwrap(), [0, 1, 2, 3, 7]);
    assert_refused(excluded("time", "5"), "whose elements run from 1.0 to 0.0");
    assert_refused(excluded("time", ":"), "leaves no element in mode 1");
    assert_refused(excluded("day", "1"), r#"from 0 to 1 or "sample" or "time""#);
}

fn scatter_is_blanked_and_remembered() {
    let spectra = "components:2+nonnegative,components:2+unimodal,components:2+unimodal";
    let planted = plant(&[8, 21, 76], &model(spectra, multiway::Core::Diagonal), 0.01);
    // Water's Raman line lies at 334 nm for light of 300 nm.
    let ridges = ArrayD::from_shape_fn(vec![1, 21, 76], |index| {
        let (excitation, emission) = (240.0 + 4.0 * index[1] as f64, 250.0 + 4.0 * index[2] as f64);
        let raman = excitation / (1.0 - 3400e-7 * excitation);
        5.0 * f64::from(
            [excitation, 2.0 * excitation, raman].iter().any(|line| (emission - line).abs() < 4.5),
        )
    });
    let data = &planted.data + ridges;
    let mut options = FitOptions::from(ModelOptions::named("nmf", [2]));
    options.axis = ["1=240:320", "2=250:550"].map(|text| text.parse().unwrap()).into();
    options.exclude.push("2=530:".parse().unwrap());
    assert!(multiway::fit(&data, &options).unwrap().summary().explained < 0.9);
    options.scatter = Some(Scatter::default());
    let folder = tempfile::tempdir().unwrap();
    multiway::fit(&data, &options).unwrap().save(folder.path().join("model.npz")).unwrap();
    let fitted = Model::load(folder.path().join("model.npz")).unwrap();
    assert!(fitted.summary().explained > 0.999);
    assert_near(fitted.summary().missing_cells as f64 / data.len() as f64, 0.11, 0.3);

    assert_close(
        fitted.transform(&data).unwrap().factor().unwrap(),
        fitted.factor(0).unwrap(),
        1e-4,
    );
    let filled = fitted.impute(&data, &ImputeOptions::default()).unwrap().data;
    let kept = |array: &ArrayD<f64>| array.slice_axis(Axis(2), (..70).into()).to_owned();
    assert_close(&kept(&filled), &kept(&planted.data), 0.02);
}

fn unclear_cleaning_is_refused() {
    let (data, mut options) = (random(&[3, 5, 5], 0), FitOptions::model("cp", [1]));
    options.scatter = Some(Scatter::default());
    assert_refused(multiway::fit(&data, &options), "needs two different modes of wavelengths");
    options.axis = ["1=300:400", "2=320:400"].map(|text| text.parse().unwrap()).into();
    assert_refused(multiway::fit(&data, &options), "cannot tell emission from excitation");
    options.scatter = Some("emission=2,raman=0".parse().unwrap());
    assert_eq!(multiway::fit(&data, &options).unwrap().summary().missing_cells, 3 * 5);
    assert!("width=3".parse::<Scatter>().is_err() && "-1".parse::<Scatter>().is_err());
}
