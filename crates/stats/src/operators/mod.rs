//! Gives GPU work its operator, shapes, module, line and pass, and sums its time by those.

mod attribution;
mod call;
mod call_tree;
mod code_lines;
mod context;
mod inheritance;
mod range_names;
mod recorded;
mod repetition;
mod suffix_array;

pub use attribution::Attribution;
pub use call::{CodeLine, OperatorCall, Pass};
pub use code_lines::{CodeLines, CodeOwner, StackLines, code_owner};
