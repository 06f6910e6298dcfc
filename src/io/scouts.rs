//! Threads that read a file ahead of a pass, so that the disk works while the cores compute.
//!
//! On Linux they bypass the system's cache. A file that is too large for it would only push out
//! everything else, and filling the cache costs more processor time than the fit itself.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use memmap2::MmapMut;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::stream::read_at;
use crate::data::Ticket;
use crate::memory::HUGE_PAGE;

/// So many reads are under way at a time, of at most so many bytes.
const SCOUTS: usize = 4;
const READ_BYTES: usize = 2 << 20;
/// A read past the cache begins and ends at multiples of this, in the file and in memory.
const BLOCK: usize = 4096;

type Spare = Arc<Mutex<Option<MmapMut>>>;

pub struct Scouts {
    file: Arc<File>,
    threads: ThreadPool,
    fetches: Mutex<Vec<Weak<Fetch>>>,
    spare: Spare,
}

/// Some runs of whole blocks, for as long as their ticket is held.
struct Fetch {
    /// In rising order, each with its place in the memory.
    runs: Vec<(Range<usize>, usize)>,
    /// The memory with the place where the runs begin, unless a read has failed.
    arrived: OnceLock<Option<(MmapMut, usize)>>,
    spare: Spare,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(target_os = "linux")]
fn past_the_cache(file: &File) -> io::Result<File> {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::OpenOptionsExt;

    let same = format!("/proc/self/fd/{}", file.as_raw_fd());
    File::options().read(true).custom_flags(libc::O_DIRECT).open(same).or_else(|_| file.try_clone())
}

#[cfg(not(target_os = "linux"))]
fn past_the_cache(file: &File) -> io::Result<File> {
    file.try_clone()
}

impl Scouts {
    pub fn new(file: &File) -> io::Result<Self> {
        let threads =
            ThreadPoolBuilder::new().num_threads(SCOUTS).build().map_err(io::Error::other)?;
        let (fetches, spare) = (Mutex::default(), Spare::default());
        Ok(Self { file: past_the_cache(file)?.into(), threads, fetches, spare })
    }

    pub fn fetch(&self, mut wanted: Vec<Range<usize>>) -> Ticket {
        wanted.sort_by_key(|run| run.start);
        let mut runs: Vec<(Range<usize>, usize)> = Vec::new();
        for run in wanted {
            let run = run.start / BLOCK * BLOCK..run.end.next_multiple_of(BLOCK);
            match runs.last_mut() {
                Some((last, _)) if run.start <= last.end => last.end = last.end.max(run.end),
                last => {
                    let place = last.map_or(0, |(last, place)| *place + last.len());
                    runs.push((run, place));
                }
            }
        }
        let fetch = Arc::new(Fetch { runs, arrived: OnceLock::new(), spare: self.spare.clone() });
        let mut fetches = lock(&self.fetches);
        fetches.retain(|known| known.strong_count() > 0);
        fetches.push(Arc::downgrade(&fetch));
        let (file, wanted) = (self.file.clone(), Arc::downgrade(&fetch));
        self.threads.spawn_fifo(move || {
            wanted.upgrade().into_iter().for_each(|fetch| _ = fetch.arrived.set(fetch.read(&file)));
        });
        fetch
    }

    /// Fills `out` from a fetch, once that has arrived. False if none has these bytes: the caller
    /// then reads them itself, and meets any error.
    pub fn copy(&self, offset: usize, out: &mut [u8]) -> bool {
        let find = |fetch: Arc<Fetch>| {
            let (run, place) =
                fetch.runs.get(fetch.runs.partition_point(|(run, _)| run.end <= offset))?;
            let place = (run.start <= offset && offset + out.len() <= run.end)
                .then(|| place + offset - run.start)?;
            Some((fetch, place))
        };
        let found = lock(&self.fetches).iter().filter_map(Weak::upgrade).find_map(find);
        found.is_some_and(|(fetch, place)| {
            let memory = fetch.arrived.wait().as_ref();
            memory
                .map(|(memory, first)| out.copy_from_slice(&memory[first + place..][..out.len()]))
                .is_some()
        })
    }
}

/// A disk fills these several times as fast as small ones. Unlike a vector's, their memory goes
/// back to the system when they are dropped.
fn huge_pages(bytes: usize) -> Option<MmapMut> {
    let memory = MmapMut::map_anon(bytes).ok()?;
    #[cfg(target_os = "linux")]
    memory.advise(memmap2::Advice::HugePage).unwrap_or_default();
    Some(memory)
}

impl Fetch {
    fn read(&self, file: &File) -> Option<(MmapMut, usize)> {
        let length =
            self.runs.iter().map(|(run, _)| run.len()).sum::<usize>().next_multiple_of(HUGE_PAGE);
        let spare = lock(&self.spare).take().filter(|spare| spare.len() >= length + HUGE_PAGE);
        let mut memory = spare.or_else(|| huge_pages(length + HUGE_PAGE))?;
        let (first, end) =
            (memory.as_ptr().align_offset(HUGE_PAGE), file.metadata().ok()?.len() as usize);
        let (mut rest, mut pieces) = (&mut memory[first..], Vec::new());
        for (run, _) in &self.runs {
            pieces.extend(
                run.clone()
                    .step_by(READ_BYTES)
                    .zip(rest.split_off_mut(..run.len())?.chunks_mut(READ_BYTES)),
            );
        }
        let whole = pieces.into_par_iter().with_max_len(1).all(|(offset, piece)| {
            read_at(file, offset, piece)
                .is_ok_and(|count| count == piece.len() || offset + count == end)
        });
        whole.then_some((memory, first))
    }
}

impl Drop for Fetch {
    fn drop(&mut self) {
        if let Some((memory, _)) = self.arrived.take().flatten() {
            *lock(&self.spare) = Some(memory);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn fetched_bytes_are_those_of_the_file_while_their_ticket_is_held() {
        let (mut file, bytes) =
            (tempfile::tempfile().unwrap(), Vec::from_iter((0..20_011).map(|n| (n % 251) as u8)));
        file.write_all(&bytes).unwrap();
        let (scouts, mut out) = (Scouts::new(&file).unwrap(), [0; 5000]);
        let firsts = [15_011, 0, 3000];
        let ticket = scouts.fetch(firsts.map(|first| first..first + out.len()).into());
        for first in firsts {
            assert!(scouts.copy(first, &mut out));
            assert_eq!(out, bytes[first..first + out.len()]);
        }
        assert!(!scouts.copy(7000, &mut out), "these were not all asked for");
        drop(ticket);
    }
}
