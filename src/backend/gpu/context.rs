//! An open device, its pipelines, and its first failure.

use std::collections::{BTreeMap, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use super::Adapter;
use super::shader::{Pipeline, Variant};
use crate::{Error, Result};

pub struct Context {
    pub adapter: Adapter,
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub limits: wgpu::Limits,
    /// The staging buffers of large uploads, which are slow to make.
    pub belt: Mutex<Option<wgpu::util::StagingBelt>>,
    pipelines: Mutex<HashMap<Variant, Pipeline>>,
    failure: Arc<OnceLock<String>>,
    traffic: Mutex<Traffic>,
}

/// The work that a GPU has been given. Unlike times, these counts hold for any adapter.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Traffic {
    /// Runs of a shader.
    pub dispatches: usize,
    /// Their workgroups of 256 threads.
    pub workgroups: usize,
    /// The sizes of the blocks that they read and write.
    pub bound_bytes: usize,
    /// Times that the host waited for a result.
    pub readbacks: usize,
    /// Bytes sent to the device.
    pub uploaded_bytes: usize,
    /// Bytes read back.
    pub downloaded_bytes: usize,
}

impl std::ops::Sub for Traffic {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            dispatches: self.dispatches - earlier.dispatches,
            workgroups: self.workgroups - earlier.workgroups,
            bound_bytes: self.bound_bytes - earlier.bound_bytes,
            readbacks: self.readbacks - earlier.readbacks,
            uploaded_bytes: self.uploaded_bytes - earlier.uploaded_bytes,
            downloaded_bytes: self.downloaded_bytes - earlier.downloaded_bytes,
        }
    }
}

/// Locks a mutex whose content stays valid if a holder panics.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Context {
    /// The device of the adapter with this place in [`Adapter::all`], opened on first use and again
    /// after a failure.
    pub fn shared(number: usize) -> Result<Arc<Self>> {
        static SHARED: Mutex<BTreeMap<usize, Arc<Context>>> = Mutex::new(BTreeMap::new());
        // A driver's threads and handles do not survive a fork, and waiting for them would hang.
        static OWNER: OnceLock<u32> = OnceLock::new();
        if *OWNER.get_or_init(std::process::id) != std::process::id() {
            return Err(Error::Device(
                "the GPU was opened before this process was forked; start workers with spawn, or use --device cpu".into(),
            ));
        }
        let mut shared = lock(&SHARED);
        if let Some(context) = shared.get(&number).filter(|context| context.check().is_ok()) {
            return Ok(context.clone());
        }
        let adapter = Adapter::all().into_iter().nth(number).ok_or_else(|| {
            Error::Device(match number {
                0 => "no GPU was found; install a Vulkan, Metal or DirectX 12 driver, or use --device cpu".into(),
                _ => format!("there is no GPU {number}; give --gpus the numbers that multiway devices lists"),
            })
        })?;
        let context = Arc::new(Self::open(adapter)?);
        shared.insert(number, context.clone());
        Ok(context)
    }

    pub fn open(adapter: Adapter) -> Result<Self> {
        let limits = adapter.handle.limits();
        let request = adapter.handle.request_device(&wgpu::DeviceDescriptor {
            required_features: adapter.handle.features() & wgpu::Features::SHADER_F64,
            required_limits: limits.clone(),
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        });
        let (device, queue) = pollster::block_on(request).map_err(|error| {
            Error::Device(format!("cannot open {}: {error}; use --device cpu", adapter.name))
        })?;
        // wgpu's own handler would panic.
        let failure = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (failure.clone(), failure.clone());
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            _ = on_error.set(error.to_string())
        }));
        device.set_device_lost_callback(move |_, reason| {
            _ = on_loss.set(format!("the device was lost ({reason})"))
        });
        Ok(Self {
            adapter,
            device,
            queue,
            limits,
            belt: Mutex::default(),
            pipelines: Mutex::default(),
            failure,
            traffic: Mutex::default(),
        })
    }

    pub fn count<T>(&self, tally: impl FnOnce(&mut Traffic) -> T) -> T {
        tally(&mut lock(&self.traffic))
    }

    /// An error if anything has gone wrong on this device.
    pub fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |failure| Err(self.error(failure)))
    }

    pub fn error(&self, failure: impl std::fmt::Display) -> Error {
        Error::Device(format!("{} failed: {failure}; use --device cpu", self.adapter.name))
    }

    /// Runs a call into wgpu that panics when the device is lost or out of memory.
    pub fn guarded<T>(&self, call: impl FnOnce() -> T) -> Result<T> {
        let outcome = catch_unwind(AssertUnwindSafe(call)).map_err(|_| {
            self.error(self.failure.get_or_init(|| "it was lost or ran out of memory".into()))
        })?;
        self.check().and(Ok(outcome))
    }

    /// Compiles a variant on first use.
    pub fn pipeline(&self, variant: Variant) -> Result<Pipeline> {
        let mut pipelines = lock(&self.pipelines);
        if let Some(pipeline) = pipelines.get(&variant) {
            return Ok(pipeline.clone());
        }
        let pipeline = variant.compile(&self.device);
        self.check()?;
        Ok(pipelines.entry(variant).or_insert(pipeline).clone())
    }
}
