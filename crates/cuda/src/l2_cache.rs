//! Empties a GPU's L2 cache. CUDA has no call for that, but the kernel module has, and it needs no privilege.
//!
//! The layouts are those of NVIDIA's open kernel modules. The module checks the size of each, so a release that changes
//! one refuses the call.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

/// The numbers of the two ioctls, each of which takes 32 bytes in and out.
const CONTROL: u32 = 0xc020_462a;
const ALLOCATE: u32 = 0xc020_462b;

const CLIENT_CLASS: u32 = 0x41;
const DEVICE_CLASS: u32 = 0x80;
const SUBDEVICE_CLASS: u32 = 0x2080;
/// A client chooses the handles of its own objects.
const DEVICE: u32 = 1;
const SUBDEVICE: u32 = 2;

const FIND_BY_UUID: u32 = 0x274;
const BINARY_UUID: u32 = 2;
const FLUSH: u32 = 0x2080_130e;
const WRITE_BACK: u32 = 1 << 2;
const INVALIDATE: u32 = 1 << 3;
const WHOLE_CACHE: u32 = 1 << 4;

#[repr(C)]
struct Request {
    client: u32,
    /// An allocation's parent, handle and class, or a control's object, command and flags.
    operands: [u32; 3],
    parameters: u64,
    size: u32,
    status: u32,
}

#[repr(C)]
struct FindByUuid {
    uuid: [u8; 256],
    flags: u32,
    _id: u32,
    device: u32,
    subdevice: u32,
}

#[repr(C, align(8))]
struct DeviceParameters {
    device: u32,
    _defaults: [u32; 13],
}

#[repr(C)]
struct Flush {
    _address_ranges: [u64; 502],
    flags: u32,
}

/// The control of one GPU's L2 cache through NVIDIA's kernel module. Dropping it closes the device file, which frees
/// all that was allocated through it.
#[derive(Debug)]
pub struct L2Cache {
    module: File,
    client: u32,
}

impl L2Cache {
    /// Opens the cache of a GPU, on which CUDA must have started, and tests it with one flush.
    pub fn of(uuid: [u8; 16]) -> io::Result<Self> {
        let mut cache = Self { module: File::options().read(true).write(true).open("/dev/nvidiactl")?, client: 0 };
        let mut gpu = FindByUuid { uuid: [0; 256], flags: BINARY_UUID, _id: 0, device: 0, subdevice: 0 };
        gpu.uuid[..uuid.len()].copy_from_slice(&uuid);
        // SAFETY: each class and command comes with its own parameters, which hold no pointers.
        unsafe {
            cache.client = cache.request(ALLOCATE, [0, 0, CLIENT_CLASS], &mut ())?.operands[1];
            cache.request(CONTROL, [cache.client, FIND_BY_UUID, 0], &mut gpu)?;
            let mut device = DeviceParameters { device: gpu.device, _defaults: [0; 13] };
            cache.request(ALLOCATE, [cache.client, DEVICE, DEVICE_CLASS], &mut device)?;
            cache.request(ALLOCATE, [DEVICE, SUBDEVICE, SUBDEVICE_CLASS], &mut gpu.subdevice)?;
        }
        cache.flush().map(|()| cache)
    }

    /// Writes the dirty lines back to DRAM, and then invalidates all lines.
    pub fn flush(&self) -> io::Result<()> {
        let mut flush = Flush { _address_ranges: [0; 502], flags: WRITE_BACK | INVALIDATE | WHOLE_CACHE };
        // SAFETY: these are the command's parameters, and no data is lost.
        unsafe { self.request(CONTROL, [SUBDEVICE, FLUSH, 0], &mut flush) }.map(drop)
    }

    /// # Safety
    /// `parameters` must be what the subject takes.
    unsafe fn request<T>(&self, number: u32, operands: [u32; 3], parameters: &mut T) -> io::Result<Request> {
        let size = size_of::<T>() as u32;
        let parameters = if size == 0 { 0 } else { std::ptr::from_mut(parameters) as u64 };
        let mut request = Request { client: self.client, operands, parameters, size, status: 0 };
        // SAFETY: the request has the size that the number states, and the caller vouches for the rest.
        while unsafe { libc::ioctl(self.module.as_raw_fd(), number as _, &raw mut request) } != 0 {
            let error = io::Error::last_os_error();
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(error);
            }
        }
        match request.status {
            0 => Ok(request),
            status => Err(io::Error::other(format!("the kernel module answered {operands:x?} with {status:#x}"))),
        }
    }
}
