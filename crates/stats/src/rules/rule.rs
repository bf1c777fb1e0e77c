//! The declaration of an expert rule.

use crate::Report;

/// A report that lists likely problems, together with advice on them.
pub struct ExpertRule {
    pub report: Report,
    /// What to do about the rows that the report finds.
    pub advice: &'static str,
}
