//! Every kernel against the reference, and the reference against its formula.

use multiway::backend::{
    Array, Backend, Block, Cpu, Gpu, InstructionSet, Kind, Reference, Trial, verify_all,
};
use ndarray::{Array2, Dimension, Ix2, array};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::suite::{Need, Suite, tests};
use crate::support::{assert_close, random};

pub fn register(suite: &mut Suite) {
    suite.add("kernels::agree::every_instruction_set", &[], || {
        let cpus: Vec<_> = InstructionSet::available()
            .into_iter()
            .map(|set| {
                (Cpu::<f32>::with_instruction_set(set), Cpu::<f64>::with_instruction_set(set))
            })
            .collect();
        let backends: Vec<_> =
            cpus.iter().flat_map(|(narrow, wide)| [narrow as &dyn Backend, wide]).collect();
        agree(&backends, &[Trial::awkward(), random_trials(60), large_trials()].concat());
    });
    suite.add("kernels::agree::gpu", &[Need::Gpu], || {
        agree(&[&Gpu::new(Kind::F32).unwrap()], &[Trial::awkward(), random_trials(5)].concat());
    });
    suite.add("kernels::agree::gpu_in_f64", &[Need::Gpu], || match Gpu::new(Kind::F64) {
        Ok(gpu) => agree(&[&gpu], &Trial::awkward()[1..3]),
        Err(error) => assert!(error.to_string().contains("cannot compute in f64")),
    });
    suite.add("kernels::agree::gpu_past_one_binding", &[Need::Gpu], || {
        let gpu = Gpu::new(Kind::F32).unwrap();
        let trial = Trial::past_one_block(&gpu);
        assert!(trial.shape.iter().product::<usize>() > gpu.block_limit());
        agree(&[&gpu], &[trial]);
    });
    tests!(suite, plain: mttkrp_follows_its_formula, unfolding_puts_the_last_mode_fastest);
    tests!(suite, plain: operands_that_do_not_match_are_refused);
}

fn agree(backends: &[&dyn Backend], trials: &[Trial]) {
    for (backend, agreements) in backends.iter().zip(verify_all(backends, trials).unwrap()) {
        for agreement in agreements {
            assert!(
                agreement.passed(),
                "{} in {:?}: {agreement:?}",
                backend.name(),
                backend.real()
            );
        }
    }
}

/// Sizes on both sides of each vector and tile.
fn random_trials(count: usize) -> Vec<Trial> {
    const SIZES: [usize; 14] = [1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 25, 33, 63, 65];
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    let trials = std::iter::repeat_with(|| {
        let modes = random.random_range(2..=5);
        let mut size = || SIZES[random.random_range(0..SIZES.len())];
        Trial::new(&(0..modes).map(|_| size()).collect::<Vec<_>>(), size())
    });
    trials.filter(|trial| trial.shape.iter().product::<usize>() < 20_000).take(count).collect()
}

/// Large enough to be split between tasks, in each way that a kernel splits.
fn large_trials() -> Vec<Trial> {
    vec![
        Trial::new(&[53, 71, 89], 3),
        Trial::new(&[3, 2100, 41], 18),
        Trial::new(&[30_011, 2, 5], 4),
        Trial::new(&[130, 2, 1100], 9),
    ]
}

fn mttkrp_follows_its_formula() {
    let (shape, rank) = ([2, 3, 4, 5, 6], 3);
    let cells = random(&shape, 0);
    let factors = shape.map(|size| random(&[size, rank], size as u64));
    let array = Array::new(&Reference, cells.view()).unwrap();
    for mode in 0..shape.len() {
        let others = || (0..shape.len()).filter(|&other| other != mode);
        let mut expected = Array2::zeros((shape[mode], rank));
        for ((index, cell), r) in
            cells.indexed_iter().flat_map(|cell| (0..rank).map(move |r| (cell.clone(), r)))
        {
            let index = index.slice();
            expected[[index[mode], r]] +=
                cell * others().map(|m| factors[m][[index[m], r]]).product::<f64>();
        }
        let blocks: Vec<_> = others().map(|m| Block::from_ndarray(&factors[m])).collect();
        let product = array.mttkrp(mode, &blocks.iter().collect::<Vec<_>>()).unwrap();
        assert_close(&product.to_matrix().unwrap(), &expected, 1e-14);
    }
}

fn unfolding_puts_the_last_mode_fastest() {
    let cells = array![[[0, 1], [2, 3], [4, 5]], [[6, 7], [8, 9], [10, 11]]];
    let unfolding = Array::new(&Reference, cells.view()).unwrap().unfold(1).unwrap();
    let expected = array![[0., 1., 6., 7.], [2., 3., 8., 9.], [4., 5., 10., 11.]];
    assert_eq!(unfolding.to_ndarray().unwrap().into_dimensionality::<Ix2>().unwrap(), expected);
}

fn operands_that_do_not_match_are_refused() {
    let cpu = Cpu::<f32>::new();
    let x = cpu.write(random(&[4, 5], 0).view()).unwrap();
    let message = |result: multiway::Result<Block<'_>>| result.err().unwrap().to_string();
    assert!(message(cpu.mode_product(&x, 1, &x)).contains("is 4 × 5, but the kernel needs 5 × 5"));
    assert!(message(cpu.unfold(&x, 2)).contains("has no mode 2"));
    assert!(message(cpu.unfold(&Block::from_ndarray(&random(&[4, 5], 0)), 0)).contains("upload"));
    assert!(message(Block::from_indices(vec![0, 3], 3)).contains("index 3 at place 1"));
}
