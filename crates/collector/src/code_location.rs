//! Which file a code address belongs to. `dladdr` would take the loader's lock, which the program may be holding.

use rustc_hash::FxHashSet;

pub fn file_name(address: usize) -> String {
    Mappings::read().find(address as u64).map_or("unknown code".into(), |(path, _)| last_part(&path).to_owned())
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

    /// How many files are mapped whose names start like this.
    pub fn count_files(&self, prefix: &str) -> usize {
        let paths = self.0.lines().filter_map(|line| Some(&line[line.find('/')?..]));
        paths.filter(|path| last_part(path).starts_with(prefix)).collect::<FxHashSet<_>>().len()
    }

    /// The mapped file that holds `address`, and the offset in it.
    pub fn find(&self, address: u64) -> Option<(String, u64)> {
        self.0.lines().find_map(|line| {
            let hex = |text| u64::from_str_radix(text, 16).ok();
            let mut fields = line.split(' ');
            let (start, end) = fields.next()?.split_once('-')?;
            let range = Some(hex(start)?..hex(end)?).filter(|range| range.contains(&address))?;
            Some((line[line.find('/')?..].to_owned(), address - range.start + hex(fields.nth(1)?)?))
        })
    }
}
