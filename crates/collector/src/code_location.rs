//! Finds the file that a code address belongs to, from `/proc/self/maps`. `dladdr` would take the loader's lock, which
//! the program may be holding.

use std::ffi::c_void;
use std::ops::Range;

use rustc_hash::FxHashSet;

/// The most frames that a stack has.
pub const MAX_FRAMES: usize = 256;

/// The return addresses of the calling thread, innermost first.
pub fn return_addresses(max_frames: usize) -> Vec<usize> {
    let mut addresses = [std::ptr::null_mut::<c_void>(); MAX_FRAMES];
    // SAFETY: the array has that much room.
    let count = unsafe { libc::backtrace(addresses.as_mut_ptr(), max_frames.min(MAX_FRAMES) as _) };
    addresses.iter().take(count as usize).map(|address| *address as usize).filter(|address| *address != 0).collect()
}

/// The name of the file that has called the C library, in a function of ours that the C library calls back.
pub fn caller_of_libc() -> Option<String> {
    let mappings = Mappings::read();
    let is_libc = |file: &String| file.split(['.', '-']).next() == Some("libc");
    let files = return_addresses(MAX_FRAMES).into_iter().map(|address| mappings.file_name(address));
    files.skip_while(|file| !is_libc(file)).find(|file| !is_libc(file))
}

pub fn file_name(address: usize) -> String {
    Mappings::read().file_name(address)
}

fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The process's mappings at one moment.
pub struct Mappings(String);

impl Mappings {
    pub fn read() -> Self {
        Self(String::from_utf8_lossy(&std::fs::read("/proc/self/maps").unwrap_or_default()).into_owned())
    }

    /// The number of mapped files whose names start with `prefix`.
    pub fn count_files(&self, prefix: &str) -> usize {
        let paths = self.0.lines().filter_map(|line| Some(&line[line.find('/')?..]));
        paths.filter(|path| last_part(path).starts_with(prefix)).collect::<FxHashSet<_>>().len()
    }

    /// The mapped file that holds `address`, and the offset in it.
    pub fn find(&self, address: u64) -> Option<(String, u64)> {
        self.0.lines().find_map(|line| {
            let range = range_of(line).filter(|range| range.contains(&address))?;
            let offset = u64::from_str_radix(line.split(' ').nth(2)?, 16).ok()?;
            Some((line[line.find('/')?..].to_owned(), address - range.start + offset))
        })
    }

    fn file_name(&self, address: usize) -> String {
        self.find(address as u64).map_or("unknown code".into(), |(path, _)| last_part(&path).to_owned())
    }

    /// The writable address ranges, in order.
    pub fn writable(&self) -> Vec<Range<u64>> {
        let is_writable = |line: &&str| line.split(' ').nth(1).is_some_and(|permissions| permissions.contains('w'));
        self.0.lines().filter(is_writable).filter_map(range_of).collect()
    }
}

fn range_of(line: &str) -> Option<Range<u64>> {
    let (start, end) = line.split(' ').next()?.split_once('-')?;
    Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
}
