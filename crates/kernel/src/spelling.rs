//! Suggests corrections for misspelt names.

use std::fmt::{self, Display};

/// A name that was not found, with the most similar known name if one is close enough.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownName {
    pub name: String,
    pub nearest: Option<String>,
}

impl UnknownName {
    /// Searches `known` for the name with the smallest edit distance to `name`.
    pub fn among<'k>(name: &str, known: impl IntoIterator<Item = &'k str>) -> Self {
        let wanted = name.to_lowercase();
        let tolerance = (name.len() / 6).clamp(2, 4);
        let similar_in_length = known.into_iter().filter(|known| known.len().abs_diff(name.len()) <= tolerance);
        let nearest =
            similar_in_length.map(|known| (strsim::osa_distance(&wanted, &known.to_lowercase()), known)).min();
        let nearest = nearest.filter(|(distance, _)| *distance <= tolerance).map(|(_, known)| known.to_owned());
        Self { name: name.to_owned(), nearest }
    }
}

impl Display for UnknownName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "`{}`", self.name)?;
        self.nearest.as_ref().map_or(Ok(()), |nearest| write!(out, "; did you mean `{nearest}`?"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_near_name_is_suggested() {
        let known = ["dram__bytes_read.sum", "dram__bytes_write.sum", "Occupancy"];
        let nearest = |name| UnknownName::among(name, known).nearest;
        assert_eq!(nearest("dram_bytes_raed.sum").as_deref(), Some("dram__bytes_read.sum"));
        assert_eq!(nearest("occupancy").as_deref(), Some("Occupancy"));
        assert_eq!(nearest("lts__t_sectors.sum"), None);
    }
}
