//! Host blocks as bytes, for checkpoints and for other processes.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_bytes::{ByteBuf, Bytes};

use super::{Backend, Block, Kind};
use crate::Result;

impl Block<'_> {
    /// A host copy of a block of this back end.
    pub(crate) fn to_host(&self, backend: &dyn Backend) -> Result<Block<'static>> {
        backend.download(&[self])?.remove(0).into_owned()
    }
}

/// Host blocks are equal if they have the same bits.
impl PartialEq for Block<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.shape(), self.kind()) == (other.shape(), other.kind())
            && matches!((self.bytes(), other.bytes()), (Ok(ours), Ok(theirs)) if ours == theirs)
    }
}

impl Serialize for Block<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes = self.bytes().map_err(ser::Error::custom)?;
        (self.shape(), self.kind(), Bytes::new(bytes)).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Block<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (shape, kind, bytes): (Vec<usize>, Kind, ByteBuf) =
            Deserialize::deserialize(deserializer)?;
        let cells = super::block::checked_cells(&shape).map_err(de::Error::custom)?;
        if bytes.len() != kind.bytes_for(cells) {
            return Err(de::Error::invalid_length(bytes.len(), &"the bytes of the block's shape"));
        }
        let block = match kind {
            Kind::Index { bound } => {
                Block::from_indices(bytemuck::pod_collect_to_vec(&bytes), bound)
            }
            _ => Block::zeros(kind, &shape).and_then(|mut block| {
                block.bytes_mut()?.copy_from_slice(&bytes);
                Ok(block)
            }),
        };
        block.map(|block| block.reshaped(shape)).map_err(de::Error::custom)
    }
}
