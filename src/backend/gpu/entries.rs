//! What the sparse kernels share: their operands, and sums over pieces of rows, level by level.
//! `shaders/shared/pieces.wgsl` and `entries.wgsl` describe both.

use std::ops::Range;

use super::Gpu;
use super::params::{LONGEST_SUM, Params, THREADS};
use super::queue::Dispatch;
use super::shader::{SUM_PIECES, Shader};
use crate::backend::entries::Digit;
use crate::backend::{Backend, Block, Entries, Factor, Kind};
use crate::{Error, Result};

/// Terms in a piece of a row. The threads of a subgroup wait for the one with the longest.
pub const SPAN: usize = 64;

/// One run of a sparse shader.
pub struct RowSums<'a> {
    pub shader: &'static Shader,
    pub x: &'a Entries<'a>,
    pub rows: Range<usize>,
    pub digits: &'a [Digit<'a>],
    /// Threads per piece, and the cells of its result.
    pub columns: usize,
    pub width: usize,
    /// The profiles, and how many an entry meets.
    pub profiles: Option<(&'a Block<'a>, usize)>,
}

impl RowSums<'_> {
    /// The packed matrices and labels, and how many digits are not matrices.
    fn operands(&self, gpu: &Gpu, params: &mut Params) -> Result<([Block<'static>; 2], usize)> {
        let (mut matrices, mut labels) = (Vec::new(), Vec::new());
        for digit in self.digits {
            match digit.factor {
                Factor::Identity => {}
                Factor::Labels { labels: own, .. } => labels.push(own),
                Factor::Matrix(matrix) => matrices.push(matrix.expect(gpu.real).and(Ok(matrix))?),
            }
        }
        let keyed = self.digits.len() - matrices.len();
        let (matrices, matrix_starts) = gpu.pack(gpu.real, &matrices)?;
        let (labels, label_starts) = gpu.pack(Kind::Index { bound: usize::MAX }, &labels)?;
        let mut starts = label_starts.into_iter().chain(matrix_starts);
        for (m, digit) in self.digits.iter().enumerate() {
            let field = self.x.packing.fields[digit.mode];
            params.source_strides[m] = (field.word as u32) << 16 | field.shift << 8 | field.bits;
            params.starts[m] = digit.factor.rows().and_then(|_| starts.next()).unwrap_or(u32::MAX);
            (params.extents[m], params.target_strides[m]) =
                (digit.size as u32, digit.stride as u32);
        }
        Ok(([matrices, labels], keyed))
    }

    pub fn run(self, gpu: &Gpu) -> Result<Block<'static>> {
        let Self { shader, x, ref rows, columns, width, profiles, .. } = self;
        let starts = x.starts_on_device.as_ref();
        let starts = starts.ok_or_else(|| Error::Input("the entries are not on the GPU".into()))?;
        let run = profiles.map_or(1, |(_, run)| run);
        // Wide sums get longer pieces, so that they take no more than two cells per entry.
        let most = (LONGEST_SUM / (run * (self.digits.len() + 1))).max(4);
        let span = SPAN.max(width / 2).min(most);
        let mut params = Params {
            size: rows.len() as u32,
            after: rows.start as u32,
            operand_after: span as u32,
            output_after: width as u32,
            count: run as u32,
            ..Params::default()
        };
        let ([matrices, labels], keyed) = self.operands(gpu, &mut params)?;
        let constants =
            [("WORDS", x.packing.words), ("KEYED", keyed), ("MODES", self.digits.len())];

        let mut terms = (x.starts[rows.end] - x.starts[rows.start]) as usize;
        let (mut longest, mut below) = (x.longest.min(terms), None);
        loop {
            let whole = longest <= span;
            let pieces = rows.len() + if whole { 0 } else { terms / span };
            let threads = if below.is_none() { columns } else { width };
            let sums = match below.is_none() && keyed > 0 && profiles.is_none() {
                true => gpu.zeros(gpu.real, &[pieces, width])?,
                false => gpu.output(&[pieces, width])?,
            };
            (params.fibres, params.columns) = (pieces as u32, threads as u32);
            params.span = if whole { 0 } else { span as u32 };
            let (shader, constants, blocks) = match &below {
                Some(below) => (&SUM_PIECES, &[][..], vec![below, starts, &sums]),
                None => {
                    let inputs = [&x.values, starts, &x.keys, &matrices, &labels].into_iter();
                    let blocks = inputs.chain(profiles.map(|own| own.0)).chain([&sums]);
                    (shader, &constants[..], blocks.collect())
                }
            };
            let groups = (pieces * threads).div_ceil(THREADS);
            gpu.dispatch(Dispatch { shader, constants, params, groups, blocks: &blocks })?;
            if whole {
                return Ok(sums);
            }
            (terms, longest, below) = (pieces, longest / span + 2, Some(sums));
            params.tile.depth += 1;
        }
    }
}
