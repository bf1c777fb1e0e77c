//! The names that reports give to calls and GPU work.

use std::borrow::Cow;

use gpuscope_model::codes::{MEMSET_NAME, copy_kind};
use gpuscope_model::tables::kernel;
use gpuscope_model::{Batch, Col, StringId, Strings};

use crate::{ReportOption, ReportOptions};

const NVTX_NAME: ReportOption = ReportOption::flag(
    "nvtx-name",
    "Put the innermost NVTX range around the launch call before the kernel's name, as in forward/gemm",
);
const BASE: ReportOption = ReportOption::flag("base", "Name kernels without scope, template arguments or parameters");
const MANGLED: ReportOption =
    ReportOption::flag("mangled", "Name kernels by their symbols, where the trace has them; base overrides this");

/// Which of a kernel's names a report uses, as its options say.
#[derive(Clone, Copy, Debug)]
pub struct KernelNaming {
    column: Col<StringId>,
    pub(super) with_range: bool,
}

impl KernelNaming {
    pub const OPTIONS: &[ReportOption] = &[NVTX_NAME, BASE, MANGLED];
    pub const OPTIONS_WITHOUT_RANGE: &[ReportOption] = &[BASE, MANGLED];

    pub fn new(options: &ReportOptions) -> Self {
        let column = match (options.is_set(&BASE), options.is_set(&MANGLED)) {
            (true, _) => kernel::SHORT_NAME,
            (false, true) => kernel::MANGLED_NAME,
            (false, false) => kernel::DEMANGLED_NAME,
        };
        Self { column, with_range: options.is_set(&NVTX_NAME) }
    }

    /// The columns to read for [`reader`](Self::reader), and then the `details`.
    pub(super) fn columns(self, details: &[Col<u32>]) -> Vec<&'static str> {
        [self.column.name, kernel::DEMANGLED_NAME.name].into_iter().chain(details.iter().map(|c| c.name)).collect()
    }

    /// Reads the name and the details of a kernel by its row.
    pub(super) fn reader<const N: usize>(
        self,
        kernels: &Batch,
        details: [Col<u32>; N],
    ) -> impl Fn(usize) -> (OpName, [u32; N]) {
        let (chosen, demangled) = (kernels.column(self.column), kernels.column(kernel::DEMANGLED_NAME));
        let details = details.map(|detail| kernels.column(detail));
        move |row| {
            let name = chosen.get(row).unwrap_or_else(|| demangled.value(row));
            (OpName::Kernel(name), std::array::from_fn(|index| details[index].value(row)))
        }
    }
}

/// The name of a piece of GPU work, before it is looked up in the `string` table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OpName {
    None,
    Kernel(StringId),
    Memcpy { copy_kind: u32 },
    Memset,
    Graph,
}

impl OpName {
    pub fn text(self, strings: &Strings) -> Cow<'_, str> {
        match self {
            Self::None => "".into(),
            Self::Kernel(name) => strings.text(name).into(),
            Self::Memcpy { copy_kind } => copy_kind::operation_name(copy_kind).into(),
            Self::Memset => MEMSET_NAME.into(),
            Self::Graph => "[CUDA graph]".into(),
        }
    }
}

/// A function's name without its version. Like nsys, this drops `_v3020` and keeps the longer `_v10000`.
pub fn api_name(strings: &Strings, name: StringId) -> &str {
    let name = strings.text(name);
    name.rsplit_once("_v").filter(|(_, version)| version.len() == 4).map_or(name, |(function, _)| function)
}

/// The three sizes of a grid or block in one cell.
pub fn dimensions([x, y, z]: [u32; 3]) -> String {
    format!("{x:4} {y:4} {z:4}")
}
