//! Finds the machine's GPUs.

use serde::Serialize;
use wgpu::DeviceType;

/// A GPU, or a program that stands in for one.
#[derive(Clone, Debug, Serialize)]
pub struct Adapter {
    /// The maker's name for it.
    pub name: String,
    /// `discrete`, `integrated`, `virtual`, `other` or `software`.
    pub kind: &'static str,
    /// `vulkan`, `metal` or `dx12`.
    pub api: &'static str,
    /// The driver and its version.
    pub driver: String,
    /// Whether its shaders can compute in f64.
    pub has_f64: bool,
    /// The largest block that a kernel can take.
    pub binding_bytes: usize,
    #[serde(skip)]
    pub(super) handle: wgpu::Adapter,
}

/// In order of preference.
const KINDS: [(DeviceType, &str); 5] = [
    (DeviceType::DiscreteGpu, "discrete"),
    (DeviceType::IntegratedGpu, "integrated"),
    (DeviceType::VirtualGpu, "virtual"),
    (DeviceType::Other, "other"),
    (DeviceType::Cpu, "software"),
];

impl Adapter {
    /// Every adapter that can run the kernels, the preferred one first.
    pub fn all() -> Vec<Self> {
        let mut options = wgpu::InstanceDescriptor::new_without_display_handle();
        options.flags = wgpu::InstanceFlags::empty();
        let instance = wgpu::Instance::new(options.with_env());
        let handles = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::all()));
        let mut adapters: Vec<_> = handles.into_iter().filter_map(Self::describe).collect();
        adapters.sort_by_key(|adapter| KINDS.iter().position(|kind| kind.1 == adapter.kind));
        adapters
    }

    /// Whether this is a program on the CPU, which is slower than the `cpu` back end.
    pub fn is_software(&self) -> bool {
        self.kind == "software"
    }

    fn describe(handle: wgpu::Adapter) -> Option<Self> {
        let (info, limits) = (handle.get_info(), handle.limits());
        let threads =
            limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x);
        // 2 GiB keeps every index well within a u32.
        let bytes = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(1 << 31);
        (threads as usize >= super::params::THREADS).then(|| Self {
            kind: KINDS
                .iter()
                .find(|kind| kind.0 == info.device_type)
                .map_or("other", |kind| kind.1),
            api: info.backend.to_str(),
            driver: format!("{} {}", info.driver, info.driver_info).trim().into(),
            name: info.name,
            has_f64: handle.features().contains(wgpu::Features::SHADER_F64),
            binding_bytes: bytes as usize / 32 * 32,
            handle,
        })
    }
}
