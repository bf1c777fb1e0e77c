//! The metrics of one launch.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use gpuscope_select::Pattern;

/// Such a metric's text lists the metrics that make up the throughput after the colon.
const BREAKDOWN: &str = "breakdown:";

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Integer(i64),
    Real(f64),
    Text(Box<str>),
    /// Why there is none.
    Missing(Box<str>),
}

impl Value {
    pub fn number(&self) -> Option<f64> {
        match *self {
            Self::Integer(value) => Some(value as f64),
            Self::Real(value) => Some(value),
            Self::Text(_) | Self::Missing(_) => None,
        }
    }

    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Missing(_))
    }
}

/// A metric's value for one opcode, instruction or sample.
#[derive(Clone, Debug, PartialEq)]
pub struct Instance {
    pub key: Value,
    pub value: Value,
}

#[derive(Clone, Debug, Default)]
pub struct Metrics {
    /// Sorted by name. All launches of a report share the names.
    values: Vec<(Arc<str>, Value)>,
    pub(crate) instances: BTreeMap<Arc<str>, Vec<Instance>>,
}

impl FromIterator<(Arc<str>, Value)> for Metrics {
    fn from_iter<I: IntoIterator<Item = (Arc<str>, Value)>>(values: I) -> Self {
        let mut values = Vec::from_iter(values);
        // Of a metric that was measured twice, ncu shows the later value.
        values.reverse();
        values.sort_by(|a, b| a.0.cmp(&b.0));
        values.dedup_by(|a, b| a.0 == b.0);
        Self { values, instances: BTreeMap::new() }
    }
}

impl Metrics {
    pub fn get(&self, name: &str) -> Option<&Value> {
        let index = self.values.binary_search_by(|(known, _)| (**known).cmp(name)).ok()?;
        Some(&self.values[index].1)
    }

    pub fn number(&self, name: &str) -> Option<f64> {
        self.get(name)?.number()
    }

    /// In order of name, without the lists of other metrics.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        let is_list = |name: &str| name.starts_with(BREAKDOWN) || name.starts_with("group:");
        self.values.iter().map(|(name, value)| (&**name, value)).filter(move |(name, _)| !is_list(name))
    }

    /// The same with those lists.
    pub fn iter_all(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.values.iter().map(|(name, value)| (&**name, value))
    }

    /// Empty unless the profile was loaded with this metric's instances.
    pub fn instances(&self, name: &str) -> &[Instance] {
        self.instances.get(name).map_or(&[], Vec::as_slice)
    }

    /// The metrics that make up a throughput.
    pub fn breakdown(&self, throughput: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.members(&format!("{BREAKDOWN}{throughput}"))
    }

    fn members(&self, list: &str) -> impl Iterator<Item = &str> + use<'_> {
        let text = if let Some(Value::Text(text)) = self.get(list) { &**text } else { "" };
        text.split(',').map(str::trim).filter(|name| !name.is_empty())
    }
}

/// One item of `--metrics`.
#[derive(Clone, Debug)]
pub enum MetricChoice {
    /// A whole name, or one without its suffix.
    Name(String),
    Regex(Pattern),
    /// `breakdown:NAME` or `group:NAME`, with its prefix.
    List(String),
}

impl FromStr for MetricChoice {
    type Err = gpuscope_select::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        Ok(match text.split_once(':') {
            Some(("regex", _)) => Self::Regex(text.parse()?),
            Some(("breakdown" | "group", _)) => Self::List(text.to_owned()),
            _ => Self::Name(text.to_owned()),
        })
    }
}

impl std::fmt::Display for MetricChoice {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Name(text) | Self::List(text) => out.write_str(text),
            Self::Regex(pattern) => pattern.fmt(out),
        }
    }
}

impl MetricChoice {
    /// The throughput, if this asks for the parts of one.
    pub fn breakdown(&self) -> Option<&str> {
        if let Self::List(list) = self { list.strip_prefix(BREAKDOWN) } else { None }
    }

    /// Whether it can stand for `metric` in some report.
    pub fn may_include(&self, metric: &str) -> bool {
        matches!(self, Self::List(_)) || self.matches(metric)
    }

    /// Whether it names `metric` outright. A list does not.
    pub fn matches(&self, metric: &str) -> bool {
        match self {
            Self::Name(name) => metric.strip_prefix(name).is_some_and(|suffix| match suffix.strip_prefix('.') {
                Some(_) => !name.contains('.'),
                None => suffix.is_empty(),
            }),
            Self::Regex(pattern) => pattern.matches(metric),
            Self::List(_) => false,
        }
    }

    /// The names that it stands for among those of a launch.
    pub fn expand<'m>(&self, metrics: &'m Metrics) -> Vec<&'m str> {
        match self {
            Self::List(list) => metrics.members(list).collect(),
            _ => metrics.iter().map(|(name, _)| name).filter(|name| self.matches(name)).collect(),
        }
    }
}
