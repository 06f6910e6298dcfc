//! How much memory a GPU has for this process. wgpu does not say, so Vulkan is asked directly.

use super::Adapter;

impl Adapter {
    /// In bytes, if that can be known.
    pub(crate) fn memory(&self) -> Option<usize> {
        let shared = self.kind == "integrated" || self.is_software();
        if shared { crate::memory::available().map(|bytes| bytes / 2) } else { self.budget() }
    }

    /// What other programs leave of the largest heap on the device.
    #[cfg(any(target_os = "linux", windows))]
    fn budget(&self) -> Option<usize> {
        use ash::vk;

        // SAFETY: the handle is only read, and is not destroyed.
        let adapter = unsafe { self.handle.as_hal::<wgpu::hal::api::Vulkan>() }?;
        let instance = adapter.shared_instance();
        if instance.instance_api_version() < vk::API_VERSION_1_1 {
            return None;
        }
        let mut budget = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
        let mut properties = vk::PhysicalDeviceMemoryProperties2::default();
        let has_budget = adapter
            .physical_device_capabilities()
            .supports_extension(ash::ext::memory_budget::NAME);
        if has_budget {
            properties = properties.push_next(&mut budget);
        }
        let (instance, device) = (instance.raw_instance(), adapter.raw_physical_device());
        // SAFETY: Vulkan 1.1 has this call, and the device is this instance's.
        unsafe { instance.get_physical_device_memory_properties2(device, &mut properties) };
        let heaps = properties.memory_properties.memory_heaps.into_iter().enumerate();
        let local =
            heaps.filter(|(_, heap)| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
        let (index, heap) = local.max_by_key(|(_, heap)| heap.size)?;
        Some(if has_budget { budget.heap_budget[index] } else { heap.size } as usize)
    }

    #[cfg(not(any(target_os = "linux", windows)))]
    fn budget(&self) -> Option<usize> {
        None
    }
}
