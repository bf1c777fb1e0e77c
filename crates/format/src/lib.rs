//! The `.gsrep` file: an append-only sequence of checksummed frames, valid after each one. See `docs/format.md`.

mod byte_planes;
mod columnar;
mod frame;
mod page_headers;
mod reader;
mod writer;

pub use frame::{MAGIC, MAX_FRAME_BYTES, MAX_FRAME_ROWS, VERSION};
pub use reader::Reader;
pub use writer::{EncodedFrame, Writer};

/// The file name extension, without its dot.
pub const EXTENSION: &str = "gsrep";

/// Frames of this many rows compress as well as larger ones, and still spread over the cores.
pub const PREFERRED_FRAME_ROWS: usize = 65_536;

/// Why a `.gsrep` file could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Memory(#[from] gpuscope_memory::Exceeded),
    #[error("not a .gsrep file")]
    NotGsrep,
    #[error("the file has format version {0}, and this gpuscope reads up to {VERSION}; update gpuscope")]
    NewerVersion(u32),
    #[error("a frame of table {table} cannot be decoded: {cause}")]
    Decode { table: String, cause: String },
    #[error("table {table} cannot be stored: {cause}")]
    Encode { table: String, cause: String },
}

/// The result of reading or writing a `.gsrep` file.
pub type Result<T> = std::result::Result<T, Error>;
