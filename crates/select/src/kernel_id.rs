//! The value of `--kernel-id`.

use std::str::FromStr;

use crate::{Error, NamePattern};

/// A filter of the form `CONTEXT:STREAM:NAME:INVOCATION`. A part that is left out matches everything.
#[derive(Clone, Debug)]
pub struct KernelId {
    pub(crate) context: Option<NamePattern>,
    pub(crate) stream: Option<NamePattern>,
    pub(crate) name: Option<NamePattern>,
    /// Matches the number of a launch, from 1, among those of its name and shape.
    pub(crate) invocation: Option<NamePattern>,
}

impl FromStr for KernelId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // Only the name may hold colons.
        let (context, rest) = text.split_once(':').ok_or(Error::KernelId)?;
        let (stream, rest) = rest.split_once(':').ok_or(Error::KernelId)?;
        let (name, invocation) = rest.rsplit_once(':').ok_or(Error::KernelId)?;
        let number = |part: &str| (!part.is_empty()).then(|| NamePattern::whole_regex(part)).transpose();
        Ok(Self {
            context: number(context)?,
            stream: number(stream)?,
            name: (!name.is_empty()).then(|| name.parse()).transpose()?,
            invocation: number(invocation)?,
        })
    }
}
