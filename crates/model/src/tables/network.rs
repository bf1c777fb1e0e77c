//! Counters of network adapters and InfiniBand switches. Only imported traces have these.

use crate::TableDef;
use crate::schema::table;

pub(super) const TABLES: &[&TableDef] =
    &[network_metric::TABLE, network_metric_name::TABLE, nic::TABLE, nic_source::TABLE, nic_model::TABLE];

table! {
    /// One metric's value over one interval.
    network_metric {
        start: i64 => Rising,
        duration: i64 => Noisy,
        /// 0 adapter, 1 switch.
        equipment: u32,
        /// An adapter's `nic_source`, or a switch's GUID.
        source: i64,
        list: i64,
        metric: i64,
        value: i64,
    }
}

table! {
    /// What a `network_metric` measures.
    network_metric_name {
        list: i64,
        metric: i64,
        name: String,
    }
}

table! {
    /// A network adapter.
    nic {
        nic: i64,
        guid: i64,
        /// The adapter's PCI device id.
        model: i64,
    }
}

table! {
    /// The adapter behind a source of metrics.
    nic_source {
        nic: i64,
        source: i64,
    }
}

table! {
    /// The product name of a model of adapter.
    nic_model {
        model: i64,
        name: String,
    }
}
