//! What the reports of GPU memory share.

use gpuscope_model::tables::memory_event;

use super::account::MemoryAccount;
use super::origins::Origin;
use crate::operators::MODEL;
use crate::{Cell, Column, RequiredData, Unit, cells};

pub(crate) const NEEDS: &[RequiredData] =
    &[RequiredData { what: "events of GPU memory (`profile --memory` records them)", any_of: &[memory_event::TABLE] }];

pub(crate) const ORIGIN_COLUMNS: [Column; 6] = [
    Column::new("Line", Unit::None, "Your file and line, or else the calling function"),
    Column::new("Module", Unit::None, "The innermost module. A * stands for any layer"),
    Column::new("Operator", Unit::None, "The operator that asked for the memory").with_detail(1),
    Column::new("Pass", Unit::None, "forward, backward or optimizer").with_detail(3),
    Column::new("Library Line", Unit::None, "The file and line in a library's model").with_detail(2),
    Column::new("Code", Unit::None, "The text of your line, if the recording has it").with_detail(2),
];

pub(crate) const ACCOUNT_COLUMNS: [Column; 2] = [
    Column::new("PID", Unit::SystemId, "The process").with_detail(1),
    Column::new("DevId", Unit::None, "The GPU").with_detail(1),
];

pub(crate) fn origin_cells(origin: Option<&Origin>) -> [Cell<'static>; 6] {
    let Some(origin) = origin else { return [const { Cell::Null }; 6] };
    cells![
        origin.place(),
        origin.module.as_deref().map(|path| if path.is_empty() { MODEL } else { path }.to_owned()),
        origin.operator.as_deref().map(str::to_owned),
        origin.pass.map(|pass| pass.label()),
        origin.source.as_ref().and(origin.library_source.as_ref()).map(|line| line.brief()),
        origin.source.as_ref().and_then(|line| line.text.as_deref()).map(str::to_owned),
    ]
}

pub(crate) fn account_cells(account: &MemoryAccount) -> [Cell<'static>; 2] {
    cells![account.process.pid(), account.device]
}
