//! The handshake through which a process of the program gets its shared memory. The process keeps no file descriptor,
//! so it may close or reuse any.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::socket::{self, ControlMessage, ControlMessageOwned, MsgFlags, UnixCredentials, sockopt};
use nix::unistd::Uid;

use crate::{ControlPage, QueueConsumer, RingConsumer, RingProducer, Settings};

/// The environment variable that holds the launcher's address.
pub const SESSION_VARIABLE: &str = "GPUSCOPE_SESSION";

/// How long a process waits for the launcher's answer, before it runs on unrecorded.
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// A process that has just connected to the launcher, with the ring for its records.
#[derive(Debug)]
pub struct AttachedProcess {
    pub pid: u32,
    pub name: Option<String>,
    pub ring: RingConsumer,
}

/// The launcher's socket at which processes attach, with the control page that it gives them.
#[derive(Debug)]
pub struct SessionListener {
    socket: UnixListener,
    address: String,
    control: Arc<ControlPage>,
    control_descriptor: OwnedFd,
}

impl SessionListener {
    pub fn new(settings: Settings) -> io::Result<Self> {
        let address = format!("gpuscope-{}-{:016x}", std::process::id(), RandomState::new().hash_one(()));
        let socket = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&address)?)?;
        socket.set_nonblocking(true)?;
        let (control, control_descriptor) = ControlPage::create(settings)?;
        Ok(Self { socket, address, control: Arc::new(control), control_descriptor })
    }

    /// The value for [`SESSION_VARIABLE`].
    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn control(&self) -> &Arc<ControlPage> {
        &self.control
    }

    /// The queue for preloaded libraries, and the value for [`QUEUE_VARIABLE`](crate::QUEUE_VARIABLE).
    pub fn open_queue(&self) -> io::Result<(QueueConsumer, String)> {
        QueueConsumer::create(self.control_descriptor.try_clone()?)
    }

    /// Serves one waiting process, if there is one.
    pub fn accept(&self) -> io::Result<Option<AttachedProcess>> {
        let stream = match self.socket.accept() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(None),
            accepted => accepted?.0,
        };
        let pid = trusted_peer(&stream)?.pid() as u32;
        // The name is read while the process waits for the answer, as it may be gone a moment later.
        let name = process_name(pid);
        let (ring, ring_descriptor) = RingConsumer::create()?;
        let descriptors = [self.control_descriptor.as_raw_fd(), ring_descriptor.as_raw_fd()];
        let rights = [ControlMessage::ScmRights(&descriptors)];
        socket::sendmsg::<()>(stream.as_raw_fd(), &[IoSlice::new(&[0])], &rights, MsgFlags::MSG_NOSIGNAL, None)?;
        Ok(Some(AttachedProcess { pid, name, ring }))
    }
}

/// Connects this process to the launcher at `address`.
pub fn attach(address: &[u8]) -> io::Result<(ControlPage, RingProducer)> {
    let stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(address)?)?;
    stream.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;
    trusted_peer(&stream)?;
    match receive_descriptors(&stream)?.as_slice() {
        [control, ring] => Ok((ControlPage::open(control)?, RingProducer::open(ring)?)),
        _ => Err(io::ErrorKind::ConnectionRefused.into()),
    }
}

/// Anyone can reach or bind an abstract address, so each end checks who the other is.
pub(crate) fn trusted_peer(stream: &UnixStream) -> io::Result<UnixCredentials> {
    let peer = socket::getsockopt(stream, sockopt::PeerCredentials)?;
    if peer.uid() == Uid::effective().as_raw() || peer.uid() == 0 {
        return Ok(peer);
    }
    Err(io::Error::new(io::ErrorKind::PermissionDenied, format!("process {} belongs to another user", peer.pid())))
}

fn process_name(pid: u32) -> Option<String> {
    let line = std::fs::read(format!("/proc/{pid}/comm")).ok()?;
    Some(String::from_utf8_lossy(line.strip_suffix(b"\n")?).into_owned())
}

fn receive_descriptors(stream: &UnixStream) -> io::Result<Vec<OwnedFd>> {
    let mut byte = [0];
    let mut space = nix::cmsg_space!([RawFd; 2]);
    loop {
        let mut data = [IoSliceMut::new(&mut byte)];
        let message =
            match socket::recvmsg::<()>(stream.as_raw_fd(), &mut data, Some(&mut space), MsgFlags::MSG_CMSG_CLOEXEC) {
                Err(Errno::EINTR) => continue,
                message => message?,
            };
        let Some(ControlMessageOwned::ScmRights(descriptors)) = message.cmsgs()?.next() else { return Ok(Vec::new()) };
        // SAFETY: the kernel has just made these descriptors for us.
        return Ok(descriptors.into_iter().map(|descriptor| unsafe { OwnedFd::from_raw_fd(descriptor) }).collect());
    }
}
