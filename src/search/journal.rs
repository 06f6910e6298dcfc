//! What a fit has achieved so far, from which it can go on: after its process has ended, on
//! another device, or in another process.
//!
//! A fit is a fixed sequence of stages. Each keeps an entry under its own key, and looks for that
//! entry before it begins.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::Result;
use crate::codec::{decode, encode};

/// While a device may fail, the host takes note this often.
const GUARDING: Duration = Duration::from_secs(1);
/// The time between two notes is at least so many times that of taking one.
const PAUSE: u32 = 10;

type Entries = BTreeMap<u64, ByteBuf>;

/// Where a journal outlives its process. `fit` tells one fit from all others.
pub trait Shelf: Sync {
    fn read(&self, fit: u64) -> Result<Option<Vec<u8>>>;

    fn write(&self, fit: u64, journal: &[u8]) -> Result<()>;

    /// The time between two writes.
    fn interval(&self) -> Duration;

    /// Whether an interrupted fit is to be written before that time has passed.
    fn is_eager(&self) -> bool;
}

/// Why a note is taken.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    /// A sweep has ended. Most such notes are skipped.
    Sweep,
    /// A stage, or a part of it that is costly to repeat, has ended.
    Milestone,
    /// The fit is cancelled, and whatever follows is not worth going on from.
    Cancellation,
}

/// Some starts of one stage, for another process to run.
#[derive(Serialize, Deserialize)]
struct Errand {
    entries: Entries,
    key: u64,
    starts: Vec<usize>,
}

pub struct Journal<'a> {
    shelf: Option<&'a dyn Shelf>,
    /// In a process that runs an errand, its stage and its starts.
    errand: Option<(u64, Vec<usize>)>,
    book: Mutex<Book>,
}

struct Book {
    fit: u64,
    entries: Entries,
    /// Whether entries are kept even without a shelf.
    guarded: bool,
    closed: bool,
    /// When the last note was begun, how long it took, and when that on the shelf was begun.
    noted: Instant,
    cost: Duration,
    written: Instant,
    failure: Option<String>,
}

impl<'a> Journal<'a> {
    pub fn new(shelf: Option<&'a dyn Shelf>) -> Self {
        let ([noted, written], [guarded, closed]) = ([Instant::now(); 2], [false; 2]);
        let (entries, cost) = (Entries::new(), Duration::ZERO);
        let book = Book { fit: 0, entries, guarded, closed, noted, cost, written, failure: None };
        Self { shelf, errand: None, book: Mutex::new(book) }
    }

    fn book(&self) -> MutexGuard<'_, Book> {
        self.book.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has_shelf(&self) -> bool {
        self.shelf.is_some()
    }

    /// Takes up what the shelf holds of this `fit`. True if it held anything.
    pub fn open(&self, fit: u64) -> Result<bool> {
        let stored = self.shelf.map(|shelf| shelf.read(fit)).transpose()?.flatten();
        let mut book = self.book();
        book.fit = fit;
        stored.iter().try_for_each(|bytes| decode(bytes).map(|entries| book.entries = entries))?;
        Ok(stored.is_some())
    }

    /// From now on keeps recent entries in memory, for a device that may fail or for errands.
    pub fn guard(&self) {
        self.book().guarded = true;
    }

    pub fn recall<T: DeserializeOwned>(&self, key: u64) -> Result<Option<T>> {
        self.book().entries.get(&key).map(|bytes| decode(bytes)).transpose()
    }

    /// Whether to [`note`](Self::note) an entry now. After a true answer the caller must.
    pub fn wants(&self, occasion: Occasion) -> bool {
        let mut book = self.book();
        let intervals = [self.shelf.map(Shelf::interval), book.guarded.then_some(GUARDING)];
        let Some(interval) = intervals.into_iter().flatten().min() else { return false };
        let wanted = match occasion {
            _ if book.closed => false,
            Occasion::Sweep => book.noted.elapsed() >= interval.max(PAUSE * book.cost),
            _ => true,
        };
        if wanted {
            (book.noted, book.closed) = (Instant::now(), occasion == Occasion::Cancellation);
        }
        wanted
    }

    pub fn note(&self, key: u64, entry: &impl Serialize, occasion: Occasion) -> Result<()> {
        let (entry, mut book) = (encode(entry)?, self.book());
        book.entries.insert(key, entry.into());
        let due = self.shelf.is_some_and(|shelf| match occasion {
            Occasion::Cancellation => shelf.is_eager(),
            _ => book.noted.saturating_duration_since(book.written) >= shelf.interval(),
        });
        if due {
            self.write(&mut book);
        }
        book.cost = book.noted.elapsed();
        Ok(())
    }

    /// The entry under `key`, which is made and noted unless it is there. `hosted` and `restored`
    /// change it to and from the form that is kept.
    pub fn once<T, Kept: Serialize + DeserializeOwned>(
        &self,
        key: u64,
        make: impl FnOnce() -> Result<T>,
        hosted: impl FnOnce(&T) -> Result<Kept>,
        restored: impl FnOnce(Kept) -> Result<T>,
    ) -> Result<T> {
        if let Some(kept) = self.recall(key)? {
            return restored(kept);
        }
        let made = make()?;
        if self.wants(Occasion::Milestone) {
            self.note(key, &hosted(&made)?, Occasion::Milestone)?;
        }
        Ok(made)
    }

    /// Puts the entries on the shelf, because the fit has failed.
    pub fn shelve(&self) {
        let mut book = self.book();
        if !book.entries.is_empty() {
            self.write(&mut book);
        }
    }

    /// A full disk must not end a long fit.
    fn write(&self, book: &mut Book) {
        let Some(shelf) = self.shelf else { return };
        if let Err(error) = encode(&book.entries).and_then(|bytes| shelf.write(book.fit, &bytes)) {
            book.failure = Some(error.to_string());
        }
        book.written = book.noted;
    }

    /// Why a write to the shelf has failed, if one has.
    pub fn failure(&self) -> Option<String> {
        self.book().failure.clone()
    }

    /// What another process needs to run these starts of the stage `key`.
    pub fn errand(&self, key: u64, starts: &[usize]) -> Result<Vec<u8>> {
        let mut entries = self.book().entries.clone();
        entries.remove(&key);
        encode(&Errand { entries, key, starts: starts.to_vec() })
    }

    /// The journal of that process.
    pub fn for_errand(errand: &[u8]) -> Result<Self> {
        let Errand { entries, key, starts } = decode(errand)?;
        let journal = Self { errand: Some((key, starts)), ..Self::new(None) };
        journal.book().entries = entries;
        journal.guard();
        Ok(journal)
    }

    /// On an errand, the starts to run in the stage `key`. It has none in any other.
    pub fn assigned(&self, key: u64) -> Option<&[usize]> {
        self.errand.as_ref().map(|(own, starts)| if *own == key { &starts[..] } else { &[] })
    }

    /// Ends an errand: all later stages are cancelled.
    pub fn close(&self) {
        self.book().closed = true;
    }

    pub fn is_closed(&self) -> bool {
        self.errand.is_some() && self.book().closed
    }

    /// What an errand brings back: its stage's entry, if it came to that stage.
    pub fn into_report(self) -> Option<Vec<u8>> {
        let key = self.errand.as_ref()?.0;
        self.book().entries.remove(&key).map(ByteBuf::into_vec)
    }
}
