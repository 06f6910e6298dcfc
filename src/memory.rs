//! Large buffers on the host, and how much room there is for them.

use std::sync::{Mutex, PoisonError};

use bytemuck::Zeroable;
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::{Error, Result};

pub const HUGE_PAGE: usize = 2 << 20;
/// The bytes of a cache line.
pub const LINE: usize = 64;
/// The cache that [`touch`] fetches into.
pub const FIRST_LEVEL: bool = true;
pub const SECOND_LEVEL: bool = false;

/// A vector of zeros. A large one asks for huge pages, since faulting in small ones would take
/// longer than most kernels take to fill it.
pub fn zeros<T: Zeroable>(length: usize) -> Vec<T> {
    #[allow(unused_mut)]
    let mut cells: Vec<T> = bytemuck::zeroed_vec(length);
    #[cfg(target_os = "linux")]
    {
        let (start, bytes) = (cells.as_mut_ptr().cast::<u8>(), length * size_of::<T>());
        if bytes >= 2 * HUGE_PAGE {
            let skipped = start.align_offset(HUGE_PAGE).min(HUGE_PAGE);
            let advised = (bytes - skipped) / HUGE_PAGE * HUGE_PAGE;
            // SAFETY: the range lies within the vector, and the advice changes no content.
            // If it is refused, the pages are merely small.
            unsafe { libc::madvise(start.add(skipped).cast(), advised, libc::MADV_HUGEPAGE) };
        }
    }
    cells
}

/// Exchanges the buffer that is kept for later.
pub fn swap<T>(kept: &Mutex<Vec<T>>, cells: Vec<T>) -> Vec<T> {
    std::mem::replace(&mut kept.lock().unwrap_or_else(PoisonError::into_inner), cells)
}

/// Refuses a job up front if the system would not grant `bytes`. No page is touched.
pub fn require(what: &str, bytes: f64) -> Result<()> {
    let mut probe = Vec::<u8>::new();
    let granted = probe.try_reserve_exact(bytes as usize);
    // The optimiser may drop an allocation that nothing observes, and report success.
    std::hint::black_box(&probe);
    granted.map_err(|_| Error::Memory { what: what.into(), bytes: bytes as u64 })
}

/// As [`require`], for bytes that will all be touched at once.
pub fn require_free(what: &str, bytes: f64) -> Result<()> {
    // Asking the system takes longer than a small job.
    match (bytes > (64 << 20) as f64).then(available).flatten() {
        Some(free) if bytes > free as f64 => {
            Err(Error::Memory { what: what.into(), bytes: bytes as u64 })
        }
        _ => require(what, bytes),
    }
}

/// The bytes that this process can still take, within the limits of its container or batch job.
pub fn available() -> Option<usize> {
    let (mut system, own) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let only_itself = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, only_itself);
    // A container's free memory leaves out its cached files, which give way when asked.
    let limits = system.process(own).and_then(|process| process.cgroup_limits());
    let contained =
        limits.map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    (system.total_memory() > 0).then(|| system.available_memory().min(contained) as usize)
}

/// Requests the cache line at an address, which need not be valid.
#[inline(always)]
pub fn touch<const LEVEL: bool>(_address: *const u8) {
    // SAFETY: a prefetch is a hint that never faults, and every x86-64 processor has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        match LEVEL {
            FIRST_LEVEL => _mm_prefetch::<_MM_HINT_T0>(_address.cast()),
            SECOND_LEVEL => _mm_prefetch::<_MM_HINT_T1>(_address.cast()),
        }
    }
    // SAFETY: likewise on every AArch64 processor.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        use std::arch::asm;
        match LEVEL {
            FIRST_LEVEL => {
                asm!("prfm pldl1keep, [{}]", in(reg) _address, options(nostack, readonly))
            }
            SECOND_LEVEL => {
                asm!("prfm pldl2keep, [{}]", in(reg) _address, options(nostack, readonly))
            }
        }
    }
}
