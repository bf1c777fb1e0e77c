//! The mapping of the strings, times and messages of the recording itself.

use gpuscope_model::ProcessId;
use gpuscope_model::tables::{notice, session, string};

use crate::nsys::mapping::FillValue::{Constant, CopyOf, DateOf};
use crate::nsys::mapping::{KeptRows, TableMap, extra, same};

const TARGET_CLOCK: i64 = 1;
const FROM_INJECTION: i64 = 1;

pub(super) fn tables() -> Vec<TableMap> {
    vec![
        TableMap::new("StringIds", string::TABLE)
            .exists_if_empty()
            .with([same("id", string::ID).key(), same("value", string::VALUE)]),
        TableMap::new("TARGET_INFO_SESSION_START_TIME", session::TABLE).kept_rows(KeptRows::LastOnly).with([
            same("utcEpochNs", session::UTC_EPOCH),
            extra("utcTime", DateOf(session::UTC_EPOCH.name)),
            extra("localTime", DateOf(session::UTC_EPOCH.name)),
        ]),
        TableMap::new("ANALYSIS_DETAILS", session::TABLE).kept_rows(KeptRows::LastOnly).with([
            extra("globalVid", Constant(ProcessId::LOCAL_MACHINE)),
            same("duration", session::DURATION),
            extra("startTime", Constant(0)),
            extra("stopTime", CopyOf(session::DURATION.name)),
        ]),
        TableMap::new("DIAGNOSTIC_EVENT", notice::TABLE).exists_if_empty().with([
            same("timestamp", notice::START),
            extra("timestampType", Constant(TARGET_CLOCK)),
            extra("source", Constant(FROM_INJECTION)),
            same("severity", notice::SEVERITY),
            same("text", notice::TEXT),
            same("globalPid", notice::PROCESS),
        ]),
    ]
}
