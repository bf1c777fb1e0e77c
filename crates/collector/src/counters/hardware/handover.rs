//! Keeps other processes of gpuscope, of any run, from taking a GPU's counters while we pass them on to our sampler.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::{Duration, Instant};

use gpuscope_cuda::Driver;

/// A change of hands takes a fraction of this. Anyone can bind the address, so nobody waits for it for good.
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(2);

/// An abstract address is the lock, as it needs no file and is freed when its process dies.
pub struct Handover {
    _bound: Option<UnixDatagram>,
}

impl Handover {
    /// For the GPU of the current context.
    pub fn begin(driver: &Driver) -> Self {
        let gpu = driver.current_device().and_then(|device| driver.device_uuid(device)).unwrap_or_default();
        let address = SocketAddr::from_abstract_name([b"gpuscope-counters-", &gpu[..]].concat());
        let deadline = Instant::now() + PATIENCE;
        loop {
            match address.as_ref().map(UnixDatagram::bind_addr) {
                Ok(Err(error)) if error.kind() == std::io::ErrorKind::AddrInUse && Instant::now() < deadline => {
                    std::thread::sleep(RETRY);
                }
                bound => return Self { _bound: bound.ok().and_then(Result::ok) },
            }
        }
    }
}
