//! Message channels to the launcher, from a thread of the program or from another gpuscope. A channel closes when
//! either end dies.

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use nix::errno::Errno;
use nix::sys::socket::{self, MsgFlags};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::handshake::trusted_peer;

const SUFFIX: &str = "-channels";

fn address_beside(session: &[u8]) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name([session, SUFFIX.as_bytes()].concat())
}

/// A Unix socket that carries length-prefixed, serialized messages in both directions.
#[derive(Debug)]
pub struct Channel(UnixStream);

impl Channel {
    /// Connects to a launcher. `session` is the value of [`SESSION_VARIABLE`](crate::SESSION_VARIABLE).
    pub fn connect(session: &[u8]) -> io::Result<Self> {
        let stream = UnixStream::connect_addr(&address_beside(session)?)?;
        trusted_peer(&stream).map(|_| Self(stream))
    }

    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        let mut bytes = postcard::to_extend(message, vec![0; size_of::<u64>()]).map_err(io::Error::other)?;
        let length = (bytes.len() - size_of::<u64>()) as u64;
        bytes[..size_of::<u64>()].copy_from_slice(&length.to_le_bytes());
        let mut rest = bytes.as_slice();
        while !rest.is_empty() {
            // A plain write would kill the program with SIGPIPE if the launcher is gone.
            match socket::send(self.0.as_raw_fd(), rest, MsgFlags::MSG_NOSIGNAL) {
                Err(Errno::EINTR) => {}
                sent => rest = &rest[sent?..],
            }
        }
        Ok(())
    }

    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<T> {
        let mut length = [0; size_of::<u64>()];
        let mut bytes = Vec::new();
        (&self.0).read_exact(&mut length)?;
        (&self.0).take(u64::from_le_bytes(length)).read_to_end(&mut bytes)?;
        postcard::from_bytes(&bytes).map_err(io::Error::other)
    }

    /// Makes sending and receiving fail after this long.
    pub fn set_timeout(&self, timeout: std::time::Duration) -> io::Result<()> {
        self.0.set_read_timeout(Some(timeout)).and(self.0.set_write_timeout(Some(timeout)))
    }

    /// Makes [`receive`](Self::receive) fail, on any thread, once it has given what was already sent.
    pub fn stop_receiving(&self) {
        let _ = self.0.shutdown(Shutdown::Read);
    }
}

/// The launcher's socket for accepting [`Channel`]s.
#[derive(Debug)]
pub struct ChannelListener {
    socket: UnixListener,
    address: SocketAddr,
}

impl ChannelListener {
    pub fn new(session: &str) -> io::Result<Self> {
        let address = address_beside(session.as_bytes())?;
        Ok(Self { socket: UnixListener::bind_addr(&address)?, address })
    }

    /// Waits for a channel, and gives the pid at its other end.
    pub fn accept(&self) -> io::Result<(Channel, u32)> {
        let (stream, _) = self.socket.accept()?;
        let pid = trusted_peer(&stream)?.pid() as u32;
        Ok((Channel(stream), pid))
    }

    /// Makes [`accept`](Self::accept) fail when nobody is waiting.
    pub fn set_nonblocking(&self) -> io::Result<()> {
        self.socket.set_nonblocking(true)
    }

    /// The names of the sessions that have a listener and start with `prefix`, without that prefix.
    pub fn list(prefix: &str) -> io::Result<Vec<String>> {
        let sockets = std::fs::read("/proc/net/unix")?;
        let name = |line: &str| Some(line.split_once(" @")?.1.strip_prefix(prefix)?.strip_suffix(SUFFIX)?.to_owned());
        let names: std::collections::BTreeSet<_> = String::from_utf8_lossy(&sockets).lines().filter_map(name).collect();
        Ok(names.into_iter().collect())
    }

    /// Connects to this listener, so that [`accept`](Self::accept) returns a channel from this very process after all
    /// that are waiting.
    pub fn wake(&self) -> io::Result<()> {
        UnixStream::connect_addr(&self.address).map(drop)
    }
}
