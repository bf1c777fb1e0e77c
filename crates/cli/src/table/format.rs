//! Parses the value of `--format`, and holds the units in which times and sizes are printed.

use std::str::FromStr;

use gpuscope_engine::stats::{Column, Unit};

/// The output format of a table, without its settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FormatKind {
    Column,
    Table,
    Csv,
    Tsv,
    Json,
}

impl FormatKind {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Column | Self::Table => "txt",
            Self::Csv => "csv",
            Self::Tsv => "tsv",
            Self::Json => "json",
        }
    }

    pub fn is_aligned(self) -> bool {
        matches!(self, Self::Column | Self::Table)
    }
}

/// A unit of time or size, with the number of decimals that nsys prints for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UnitScale {
    pub name: &'static str,
    /// The size of the unit in nanoseconds or bytes.
    pub size: f64,
    pub decimals: u32,
}

const fn scale(name: &'static str, size: u64, decimals: u32) -> UnitScale {
    UnitScale { name, size: size as f64, decimals }
}

const NANOSECONDS: UnitScale = scale("ns", 1, 0);
const BYTES: UnitScale = scale("B", 1, 0);
const MEGABYTES: UnitScale = scale("MB", 1_000_000, 3);

const TIME_UNITS: [(UnitScale, [&str; 2]); 4] = [
    (NANOSECONDS, ["nsec", "nanoseconds"]),
    (scale("us", 1_000, 3), ["usec", "microseconds"]),
    (scale("ms", 1_000_000, 4), ["msec", "milliseconds"]),
    (scale("sec", 1_000_000_000, 4), ["sec", "seconds"]),
];

const SIZE_UNITS: [UnitScale; 7] = [
    BYTES,
    scale("KB", 1_000, 2),
    scale("KiB", 1 << 10, 2),
    MEGABYTES,
    scale("MiB", 1 << 20, 3),
    scale("GB", 1_000_000_000, 3),
    scale("GiB", 1 << 30, 3),
];

impl UnitScale {
    /// Parses a unit of time from its name, or from an unambiguous prefix of it.
    pub fn of_time(text: &str) -> Result<Self, String> {
        let mut matches = TIME_UNITS.iter().filter(|(_, names)| names.iter().any(|name| name.starts_with(text)));
        match (matches.next(), matches.next()) {
            (Some((scale, _)), None) => Ok(*scale),
            _ => Err("the units of time are ns, us, ms and sec".to_owned()),
        }
    }

    fn of_size(text: &str) -> Result<Self, String> {
        let found = SIZE_UNITS.into_iter().find(|scale| scale.name == text);
        found.ok_or_else(|| format!("the units of size are {}", SIZE_UNITS.map(|scale| scale.name).join(", ")))
    }
}

/// An output format with its settings. Where no unit is set, aligned formats pick one for each number, and the others
/// use nsys's default.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TableFormat {
    pub kind: FormatKind,
    pub header: bool,
    /// Whether text that a spreadsheet would take for a formula is left unescaped.
    pub raw_text: bool,
    /// The flag with which the current command prints CSV. The note about hidden columns names it.
    pub csv_flag: &'static str,
    timestamps: Option<UnitScale>,
    durations: Option<UnitScale>,
    sizes: Option<UnitScale>,
    rates: Option<UnitScale>,
}

impl TableFormat {
    pub fn new(kind: FormatKind) -> Self {
        Self {
            kind,
            header: true,
            raw_text: false,
            csv_flag: "-f csv",
            timestamps: None,
            durations: None,
            sizes: None,
            rates: None,
        }
    }

    /// Sets the unit of time where there is none yet.
    pub fn or_time_unit(self, unit: Option<UnitScale>) -> Self {
        Self { timestamps: self.timestamps.or(unit), durations: self.durations.or(unit), ..self }
    }

    pub(super) fn scale(&self, unit: Unit) -> Option<UnitScale> {
        let (chosen, default) = match unit {
            Unit::Timestamp => (self.timestamps, NANOSECONDS),
            Unit::Duration => (self.durations, NANOSECONDS),
            Unit::Bytes => (self.sizes, MEGABYTES),
            Unit::BytesPerSecond => (self.rates, MEGABYTES),
            _ => return None,
        };
        chosen.or((!self.kind.is_aligned()).then_some(default))
    }

    pub(super) fn heading(&self, column: &Column) -> String {
        let name = &column.name;
        match (column.unit, self.scale(column.unit)) {
            (Unit::BytesPerSecond, Some(scale)) => format!("{name} ({}/s)", scale.name),
            (_, Some(scale)) => format!("{name} ({})", scale.name),
            (Unit::Percent, None) => format!("{name} (%)"),
            (_, None) => name.to_string(),
        }
    }

    fn set(&mut self, setting: &str) -> Result<(), String> {
        let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
        let time = || UnitScale::of_time(value).map(Some);
        let size = || UnitScale::of_size(value).map(Some);
        match name {
            "nohdr" => self.header = false,
            "noconv" => return ["time=ns", "bytes=B"].into_iter().try_for_each(|setting| self.set(setting)),
            "time" => [self.timestamps, self.durations] = [time()?; 2],
            "ts" => self.timestamps = time()?,
            "dur" => self.durations = time()?,
            "bytes" => [self.sizes, self.rates] = [size()?; 2],
            "mem" => self.sizes = size()?,
            "thru" => self.rates = size()?,
            _ => return Err("a format's settings are nohdr, noconv, time=, ts=, dur=, bytes=, mem= and thru=".into()),
        }
        Ok(())
    }
}

impl FromStr for TableFormat {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut words = text.split(':');
        let mut format = Self::new(match words.next() {
            Some("column") => FormatKind::Column,
            Some("table") => FormatKind::Table,
            Some("csv") => FormatKind::Csv,
            Some("tsv") => FormatKind::Tsv,
            Some("json") => FormatKind::Json,
            _ => return Err("the formats are column, table, csv, tsv and json".to_owned()),
        });
        words.try_for_each(|setting| format.set(setting))?;
        Ok(format)
    }
}
