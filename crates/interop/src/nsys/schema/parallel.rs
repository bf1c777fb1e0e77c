//! The mapping of MPI, OpenMP and OpenACC events.

use gpuscope_model::codes::{mpi_family, openacc_family, openmp_construct};
use gpuscope_model::tables::{mpi_call, mpi_rank, openacc_event, openmp_event};

use crate::nsys::mapping::FillValue::{Constant, CopyOf};
use crate::nsys::mapping::{ColumnMap, INTERVAL, RowCondition, TableMap, extra, same};

pub(super) fn tables() -> Vec<TableMap> {
    let ranks = TableMap::new("MPI_RANKS", mpi_rank::TABLE)
        .with([same("globalTid", mpi_rank::THREAD), same("rank", mpi_rank::RANK)]);
    [ranks].into_iter().chain(mpi_calls()).chain(openmp_events()).chain(openacc_events()).collect()
}

fn mpi_calls() -> [TableMap; 4] {
    use mpi_call::*;
    let calls = |name, family| {
        TableMap::new(name, TABLE)
            .when(FAMILY, RowCondition::Code(family))
            .with(INTERVAL)
            .with([same("globalTid", THREAD), same("textId", NAME)])
    };
    let (communicator, size, request) =
        (same("commHandle", COMMUNICATOR), same("size", SIZE), same("requestHandle", REQUEST));
    [
        calls("MPI_P2P_EVENTS", mpi_family::POINT_TO_POINT).with([
            communicator,
            same("tag", TAG),
            same("remoteRank", PEER_RANK),
            size,
            request,
        ]),
        calls("MPI_START_WAIT_EVENTS", mpi_family::START_WAIT).with([request]),
        calls("MPI_OTHER_EVENTS", mpi_family::OTHER),
        calls("MPI_COLLECTIVES_EVENTS", mpi_family::COLLECTIVE).with([
            communicator,
            same("rootRank", ROOT_RANK),
            size,
            same("recvSize", RECEIVE_SIZE),
            request,
        ]),
    ]
}

fn openmp_events() -> [TableMap; 18] {
    use openmp_construct as code;
    use openmp_event::*;
    const OPENMP_CLASS: i64 = 78;
    let events = |name: &str, construct, details: &[ColumnMap]| {
        let common = [
            extra("eventClass", Constant(OPENMP_CLASS)),
            same("globalTid", THREAD),
            extra("correlationId", Constant(0)),
            same("nameId", NAME),
            extra("eventKind", CopyOf(CONSTRUCT.name)),
        ];
        let table =
            TableMap::new(format!("OPENMP_EVENT_KIND_{name}"), TABLE).when(CONSTRUCT, RowCondition::Code(construct));
        table.with(INTERVAL).with(common).with(details.iter().copied())
    };
    let (region, task, parent) =
        (same("parallelId", PARALLEL_REGION), same("taskId", TASK), same("parentTaskId", TASK));
    let (kind, lock, thread) = (same("kind", KIND), same("waitId", WAIT_ID), same("threadId", THREAD_NUMBER));
    let switch = [region, same("priorTaskId", TASK), same("priorTaskStatus", KIND), same("nextTaskId", NEXT_TASK)];
    [
        events("THREAD", code::THREAD, &[thread, same("threadType", KIND)]),
        events("PARALLEL", code::PARALLEL, &[region, parent]),
        events("SYNC_REGION_WAIT", code::SYNC_REGION_WAIT, &[region, task, kind]),
        events("SYNC_REGION", code::SYNC_REGION, &[region, task, kind]),
        events("TASK", code::TASK, &[region, task, kind]),
        events("MASTER", code::MASTER, &[region, task]),
        events("REDUCTION", code::REDUCTION, &[region, task]),
        events("TASK_CREATE", code::TASK_CREATE, &[parent, same("newTaskId", NEXT_TASK)]),
        events("TASK_SCHEDULE", code::TASK_SCHEDULE, &switch),
        events("CANCEL", code::CANCEL, &[task]),
        events("MUTEX_WAIT", code::MUTEX_WAIT, &[kind, lock, task]),
        events("CRITICAL_SECTION", code::CRITICAL_SECTION, &[kind, lock]),
        events("MUTEX_RELEASED", code::MUTEX_RELEASED, &[kind, lock, task]),
        events("LOCK_INIT", code::LOCK_INIT, &[kind, lock]),
        events("LOCK_DESTROY", code::LOCK_DESTROY, &[kind, lock]),
        events("WORKSHARE", code::WORKSHARE, &[kind, region, task, same("count", COUNT)]),
        events("DISPATCH", code::DISPATCH, &[kind, region, task]),
        events("FLUSH", code::FLUSH, &[thread]),
    ]
}

fn openacc_events() -> [TableMap; 3] {
    use openacc_event::*;
    let events = |name: &str, family| {
        let table = TableMap::new(format!("CUPTI_ACTIVITY_KIND_OPENACC_{name}"), TABLE);
        table.when(FAMILY, RowCondition::Code(family)).with(INTERVAL).with([
            same("nameId", NAME),
            same("globalTid", THREAD),
            same("eventKind", EVENT_KIND),
            same("DeviceType", DEVICE_TYPE),
            same("lineNo", SOURCE_LINE),
            same("cuDeviceId", DEVICE),
            same("cuContextId", CONTEXT),
            same("cuStreamId", STREAM),
            same("srcFile", SOURCE_FILE),
            same("funcName", FUNCTION),
            same("correlationId", CORRELATION),
        ])
    };
    [
        events("DATA", openacc_family::DATA).with([same("bytes", BYTES), same("varName", VARIABLE)]),
        events("LAUNCH", openacc_family::LAUNCH).with([
            same("numGangs", GANGS),
            same("numWorkers", WORKERS),
            same("vectorLength", VECTOR_LENGTH),
            same("kernelName", KERNEL_NAME),
        ]),
        events("OTHER", openacc_family::OTHER),
    ]
}
