//! The shaders, assembled from their files and compiled.

use crate::backend::Kind;

/// Outputs are bound from here on, and inputs from 1.
pub const FIRST_OUTPUT: usize = 8;

#[derive(PartialEq, Eq)]
pub struct Shader {
    pub name: &'static str,
    parts: &'static [&'static str],
    /// The binding of each input buffer.
    pub inputs: &'static [usize],
    pub outputs: usize,
}

/// `NAME = file [shared files] inputs -> outputs`.
macro_rules! shaders {
    ($($name:ident = $file:literal [$($shared:literal),*] $inputs:tt -> $outputs:literal;)*) => {
        $(pub static $name: Shader = Shader {
            name: $file,
            parts: &[
                include_str!("../../../shaders/shared/params.wgsl"),
                $(include_str!(concat!("../../../shaders/shared/", $shared, ".wgsl")),)*
                include_str!(concat!("../../../shaders/", $file, ".wgsl")),
            ],
            inputs: &$inputs,
            outputs: $outputs,
        };)*
        #[cfg(test)]
        static ALL: &[&Shader] = &[$(&$name),*];
    };
}

shaders! {
    ACCUMULATE = "accumulate" [] [1] -> 1;
    CLUSTER_SUMS = "cluster_sums" ["data", "tile"] [1, 2, 3, 4] -> 1;
    DIAGONAL_PRODUCT = "diagonal_product" ["data", "tile", "reduce"] [1, 2] -> 1;
    GATHER = "gather" ["data"] [1, 2, 3] -> 1;
    GRAM = "gram" ["data", "tile", "cells", "operand_stored", "tile_product", "write_product"] [1, 2, 3] -> 1;
    KHATRI_RAO = "khatri_rao" [] [1, 2] -> 1;
    LIMITS = "limits" [] [1] -> 1;
    MODE_PRODUCT = "mode_product"
        ["data", "tile", "cells", "operand_stored", "tile_product", "write_product"] [1, 2, 3] -> 1;
    MTTKRP = "mttkrp"
        ["data", "tile", "cells", "operand_khatri_rao", "tile_product", "write_product"] [1, 2, 3] -> 1;
    NEAREST_CENTRE = "nearest_centre"
        ["data", "tile", "cells", "operand_stored", "tile_product"] [1, 2, 3, 4, 5] -> 1;
    NEAREST_CENTRE_LABELS = "nearest_centre_labels" ["reduce"] [1, 2] -> 4;
    RESIDUAL_KHATRI_RAO = "residual" ["data", "tile", "cells", "operand_khatri_rao", "patch"] [1, 2, 3, 4, 5] -> 1;
    RESIDUAL_STORED = "residual" ["data", "tile", "cells", "operand_stored", "patch"] [1, 2, 3, 4, 5] -> 1;
    ROW_SOLVE = "row_solve" ["data", "tile", "cells", "operand_stored", "tile_product", "reduce"] [1, 2, 3, 4] -> 2;
    SPARSE_COMPRESS = "sparse_compress" ["pieces", "entries"] [1, 2, 3, 4, 5] -> 1;
    SPARSE_GRAM = "sparse_gram" ["pieces", "entries"] [1, 2, 3, 4, 5, 6] -> 1;
    SPARSE_MTTKRP = "sparse_mttkrp" ["pieces", "entries"] [1, 2, 3, 4, 5] -> 1;
    SUM_PARTS = "sum_parts" ["reduce"] [1] -> 1;
    SUM_PIECES = "sum_pieces" ["pieces"] [1, 2] -> 1;
    UNFOLD = "unfold" ["data", "tile", "cells", "patch"] [1, 2] -> 1;
}

impl Shader {
    fn source(&self, real: Kind, packed: Option<Kind>) -> String {
        let declaration = match real {
            Kind::Mask | Kind::F16 | Kind::F32 => "alias real = f32;\nconst HUGE = 3e38f;\n",
            Kind::F64 => "enable wgpu_f64;\nalias real = f64;\nconst HUGE = 1e308lf;\n",
            Kind::Index { .. } => "alias real = u32;\n",
        };
        let data = match packed {
            None => include_str!("../../../shaders/shared/data_real.wgsl"),
            Some(Kind::Mask) => include_str!("../../../shaders/shared/data_mask.wgsl"),
            Some(_) => include_str!("../../../shaders/shared/data_f16.wgsl"),
        };
        [&[declaration, data], self.parts].concat().join("\n")
    }
}

/// A shader with its number type and its override constants.
#[derive(PartialEq, Eq)]
pub struct Variant {
    pub shader: &'static Shader,
    pub real: Kind,
    /// How the data is stored, unless as `real`.
    pub packed: Option<Kind>,
    pub constants: Vec<(&'static str, usize)>,
}

impl std::hash::Hash for Variant {
    /// By the shader's name, since its text is long.
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.shader.name, self.real, &self.constants).hash(state);
    }
}

#[derive(Clone)]
pub struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

impl Variant {
    pub fn compile(&self, device: &wgpu::Device) -> Pipeline {
        let Self { shader, real, packed, .. } = *self;
        let label = Some(shader.name);
        let source = wgpu::ShaderSource::Wgsl(shader.source(real, packed).into());
        // A counter in every loop would keep the driver from unrolling it.
        let checks = wgpu::ShaderRuntimeChecks {
            force_loop_bounding: false,
            ..wgpu::ShaderRuntimeChecks::checked()
        };
        // SAFETY: the shaders are our own, and each loop counts up to a size or halves down to one.
        let module = unsafe {
            device.create_shader_module_trusted(
                wgpu::ShaderModuleDescriptor { label, source },
                checks,
            )
        };

        let entry = |binding: usize, ty| wgpu::BindGroupLayoutEntry {
            binding: binding as u32,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
            count: None,
        };
        let storage = |binding| {
            entry(binding, wgpu::BufferBindingType::Storage { read_only: binding < FIRST_OUTPUT })
        };
        let mut entries = vec![entry(0, wgpu::BufferBindingType::Uniform)];
        entries.extend(shader.bindings().map(storage));
        let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
            label,
            entries: &entries,
        });

        let constants: Vec<_> =
            self.constants.iter().map(|&(name, value)| (name, value as f64)).collect();
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                label,
                bind_group_layouts: &[Some(&layout)],
                immediate_size: 0,
            })),
            module: &module,
            entry_point: Some("main"),
            // Every shader writes its workgroup memory before reading it.
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &constants,
                zero_initialize_workgroup_memory: false,
            },
            cache: None,
        });
        Pipeline { pipeline, layout }
    }
}

impl Shader {
    /// The storage bindings: the inputs, then the outputs.
    pub fn bindings(&self) -> impl Iterator<Item = usize> {
        self.inputs.iter().copied().chain(FIRST_OUTPUT..FIRST_OUTPUT + self.outputs)
    }
}

#[cfg(test)]
mod tests {
    use naga::valid::{Capabilities, ValidationFlags, Validator};
    use wgpu::naga;

    use super::*;

    #[test]
    fn every_shader_is_valid_with_only_the_capabilities_we_request() {
        let precisions = [
            (Kind::F32, None, Capabilities::empty()),
            (Kind::F32, Some(Kind::F16), Capabilities::empty()),
            (Kind::F32, Some(Kind::Mask), Capabilities::empty()),
            (Kind::F64, None, Capabilities::FLOAT64),
        ];
        for (shader, (real, packed, capabilities)) in
            ALL.iter().flat_map(|shader| precisions.map(|p| (shader, p)))
        {
            let (name, source) = (shader.name, shader.source(real, packed));
            let module = naga::front::wgsl::parse_str(&source)
                .unwrap_or_else(|error| panic!("{name}: {}", error.emit_to_string(&source)));
            Validator::new(ValidationFlags::all(), capabilities)
                .validate(&module)
                .unwrap_or_else(|error| panic!("{name}: {}", error.emit_to_string(&source)));

            let declared =
                module.global_variables.iter().filter_map(|(_, variable)| variable.binding);
            let mut declared: Vec<_> = declared.map(|place| place.binding as usize).collect();
            declared.sort_unstable();
            assert_eq!(declared[1..], shader.bindings().collect::<Vec<_>>(), "{name}");
        }
    }
}
