//! The value of `--format`.

use std::str::FromStr;

use gpuscope_engine::stats::{Column, Unit};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Column,
    Table,
    Csv,
    Tsv,
    Json,
}

impl Shape {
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

/// A fixed unit, with the decimals that nsys shows for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale {
    pub name: &'static str,
    /// In nanoseconds or bytes.
    pub size: f64,
    pub decimals: u32,
}

const fn scale(name: &'static str, size: u64, decimals: u32) -> Scale {
    Scale { name, size: size as f64, decimals }
}

const NANOSECONDS: Scale = scale("ns", 1, 0);
const BYTES: Scale = scale("B", 1, 0);
const MEGABYTES: Scale = scale("MB", 1_000_000, 3);

const TIMES: [(Scale, [&str; 2]); 4] = [
    (NANOSECONDS, ["nsec", "nanoseconds"]),
    (scale("us", 1_000, 3), ["usec", "microseconds"]),
    (scale("ms", 1_000_000, 4), ["msec", "milliseconds"]),
    (scale("sec", 1_000_000_000, 4), ["sec", "seconds"]),
];

const SIZES: [Scale; 7] = [
    BYTES,
    scale("KB", 1_000, 2),
    scale("KiB", 1 << 10, 2),
    MEGABYTES,
    scale("MiB", 1 << 20, 3),
    scale("GB", 1_000_000_000, 3),
    scale("GiB", 1 << 30, 3),
];

impl Scale {
    /// Takes the start of a unit's name, if only one unit starts so.
    pub fn of_time(text: &str) -> Result<Self, String> {
        let mut matches = TIMES.iter().filter(|(_, names)| names.iter().any(|name| name.starts_with(text)));
        match (matches.next(), matches.next()) {
            (Some((scale, _)), None) => Ok(*scale),
            _ => Err("the units of time are ns, us, ms and sec".to_owned()),
        }
    }

    fn of_size(text: &str) -> Result<Self, String> {
        let found = SIZES.into_iter().find(|scale| scale.name == text);
        found.ok_or_else(|| format!("the units of size are {}", SIZES.map(|scale| scale.name).join(", ")))
    }
}

/// A shape and its settings. Where no unit is set, aligned shapes pick one for each number, and the others use nsys's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Format {
    pub shape: Shape,
    pub header: bool,
    /// Keeps text that a spreadsheet would take for a formula as it is.
    pub raw_text: bool,
    /// How this command asks for CSV, for the note on columns that have no room.
    pub csv_flag: &'static str,
    timestamps: Option<Scale>,
    durations: Option<Scale>,
    sizes: Option<Scale>,
    rates: Option<Scale>,
}

impl Format {
    pub fn new(shape: Shape) -> Self {
        Self {
            shape,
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
    pub fn or_time_unit(self, unit: Option<Scale>) -> Self {
        Self { timestamps: self.timestamps.or(unit), durations: self.durations.or(unit), ..self }
    }

    pub(super) fn scale(&self, unit: Unit) -> Option<Scale> {
        let (chosen, usual) = match unit {
            Unit::Timestamp => (self.timestamps, NANOSECONDS),
            Unit::Duration => (self.durations, NANOSECONDS),
            Unit::Bytes => (self.sizes, MEGABYTES),
            Unit::BytesPerSecond => (self.rates, MEGABYTES),
            _ => return None,
        };
        chosen.or((!self.shape.is_aligned()).then_some(usual))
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
        let (time, size) = (|| Scale::of_time(value).map(Some), || Scale::of_size(value).map(Some));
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

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut words = text.split(':');
        let mut format = Self::new(match words.next() {
            Some("column") => Shape::Column,
            Some("table") => Shape::Table,
            Some("csv") => Shape::Csv,
            Some("tsv") => Shape::Tsv,
            Some("json") => Shape::Json,
            _ => return Err("the formats are column, table, csv, tsv and json".to_owned()),
        });
        words.try_for_each(|setting| format.set(setting))?;
        Ok(format)
    }
}
