//! The mapping of GPU metrics, which are sampled over time.

use gpuscope_model::tables::{gpu_metric, gpu_metric_name};

use crate::nsys::mapping::FillValue::{CopyOf, NullText};
use crate::nsys::mapping::{TableMap, extra, same};

pub(super) fn tables() -> Vec<TableMap> {
    vec![
        TableMap::new("GPU_METRICS", gpu_metric::TABLE).with([
            extra("rawTimestamp", CopyOf(gpu_metric::START.name)),
            same("timestamp", gpu_metric::START),
            same("typeId", gpu_metric::SOURCE),
            same("metricId", gpu_metric::METRIC),
            same("value", gpu_metric::VALUE),
        ]),
        TableMap::new("TARGET_INFO_GPU_METRICS", gpu_metric_name::TABLE).with([
            same("typeId", gpu_metric_name::SOURCE),
            extra("sourceId", CopyOf(gpu_metric_name::SOURCE.name)),
            extra("typeName", NullText),
            same("metricId", gpu_metric_name::METRIC),
            same("metricName", gpu_metric_name::NAME),
        ]),
    ]
}
