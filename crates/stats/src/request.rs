//! A report together with the options that the user gave it.

use gpuscope_roofline::Formulas;

use crate::report::OptionValue;
use crate::{Error, Report, ReportOption, Result, Rows, Table, View};

/// The options that the user gave to one report.
#[derive(Clone, Debug, Default)]
pub struct ReportOptions {
    given: Vec<(&'static str, String)>,
    formulas: Formulas,
}

impl ReportOptions {
    /// The user's formulas for the costs of operators.
    pub fn formulas(&self) -> &Formulas {
        &self.formulas
    }

    pub fn is_set(&self, option: &ReportOption) -> bool {
        self.text(option).is_some()
    }

    /// The last value given.
    pub fn text(&self, option: &ReportOption) -> Option<&str> {
        self.given.iter().rfind(|(name, _)| *name == option.name).map(|(_, value)| value.as_str())
    }

    /// The last number given.
    pub fn given(&self, option: &ReportOption) -> Option<i64> {
        self.text(option)?.parse().ok()
    }

    /// The last number given, or else the default.
    pub fn number(&self, option: &ReportOption) -> i64 {
        self.given(option).or(option.default).unwrap_or_default()
    }

    /// A number of rows, where a negative one sets no limit.
    pub fn limit(&self, option: &ReportOption) -> usize {
        self.number(option).try_into().unwrap_or(usize::MAX)
    }
}

/// A report to run, with its options.
#[derive(Clone, Debug)]
pub struct ReportRequest {
    pub report: &'static Report,
    /// The request as it was written, such as `cuda_gpu_kern_sum:base`.
    pub text: String,
    options: ReportOptions,
}

impl ReportRequest {
    /// Parses `NAME[:OPTION...]`, where the name is that of one of the `known` reports.
    pub fn parse(text: &str, known: &[&'static Report]) -> Result<Self> {
        let mut words = text.split(':');
        let report = find(words.next().unwrap_or_default(), known)?;
        let options = words.filter(|word| !word.is_empty()).map(|word| {
            parse_option(word, report.options).map_err(|problem| Error::BadOption { problem, usage: report.usage() })
        });
        let options = ReportOptions { given: options.collect::<Result<_>>()?, ..ReportOptions::default() };
        Ok(Self { report, text: text.to_owned(), options })
    }

    /// Gives the report the user's formulas for the costs of operators.
    pub fn with_formulas(mut self, formulas: &Formulas) -> Self {
        self.options.formulas = formulas.clone();
        self
    }

    /// Runs the report. A trace that lacks the report's data gives a table without rows.
    pub fn run<'v>(&self, view: &'v View<'v>) -> Result<Table<'v>> {
        let rows = match self.report.missing_data(view.trace()) {
            Some(data) => {
                log::debug!("{} has no rows, as the trace has no {data}", self.text);
                Rows::empty()
            }
            None => (self.report.run)(view, &self.options)?,
        };
        Ok(Table::new(self.report.columns().cloned().collect(), rows))
    }
}

fn find(name: &str, known: &[&'static Report]) -> Result<&'static Report> {
    const SIMILAR_ENOUGH: f64 = 0.5;
    known.iter().copied().find(|report| report.name == name).ok_or_else(|| {
        // Pairs of letters also match the names of old nsys versions, such as `gpukernsum`.
        let letters = |name: &str| name.to_lowercase().replace(['_', '-'], "");
        let scored =
            known.iter().map(|known| (strsim::sorensen_dice(&letters(name), &letters(known.name)), known.name));
        let best = scored.filter(|(score, _)| *score >= SIMILAR_ENOUGH).max_by(|a, b| a.0.total_cmp(&b.0));
        Error::UnknownReport { name: name.to_owned(), suggestion: best.map(|(_, name)| name) }
    })
}

fn parse_option(word: &str, known: &[ReportOption]) -> std::result::Result<(&'static str, String), String> {
    let (name, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
    let option = known.iter().find(|option| option.name == name).ok_or_else(|| format!("unknown option '{name}'"))?;
    let (min, max) = option.limits;
    match (option.takes, value.map(str::parse::<i64>)) {
        (OptionValue::Nothing, Some(_)) => Err(format!("option '{name}' takes no value")),
        (OptionValue::Text, None) => Err(format!("option '{name}' needs a value")),
        (OptionValue::Number, None | Some(Err(_))) => Err(format!("option '{name}' takes a whole number")),
        (OptionValue::Number, Some(Ok(value))) if value < min => Err(format!("option '{name}' must be at least {min}")),
        (OptionValue::Number, Some(Ok(value))) if value > max => Err(format!("option '{name}' must be at most {max}")),
        _ => Ok((option.name, value.unwrap_or_default().to_owned())),
    }
}
