//! The bytes of checkpoints and of messages between processes. Only one release reads them.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_vec(value)
        .map_err(|error| Error::Input(format!("cannot pack a fit's state: {error}")))
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| {
        Error::Input(format!(
            "cannot unpack a fit's state ({error}); use one release of multiway throughout"
        ))
    })
}

pub fn digest(value: &impl Serialize) -> Result<u64> {
    Ok(twox_hash::XxHash3_64::oneshot(&encode(value)?))
}
