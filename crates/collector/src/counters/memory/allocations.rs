//! Tracks the program's allocations, and who else can use each, from its calls to the driver.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use gpuscope_cuda::{Context, Driver, MemoryChange, MemoryKind};
use gpuscope_wire::counters::ReplayHazard;
use rustc_hash::{FxHashMap, FxHashSet};

use super::map::{Region, Treatment};
use crate::counters::target::LaunchTarget;
use crate::locking::lock;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Device,
    /// Memory from a pool, which may belong to another GPU.
    Pooled,
    /// Physical memory that is mapped with `cuMemMap`. A GPU may use it only once it is given access.
    Mapped,
    /// A module's variable, or a graph's allocation. It can be freed without a call that the collector sees.
    Transient,
    Managed,
    Pinned,
    /// Memory that is exported to, or imported from, another process, API or device.
    Shared,
}

#[derive(Clone, Copy)]
struct Allocation {
    kind: Kind,
    owner: Option<Context>,
    /// The end address, if the call stated it. The driver reports it only for memory that the asking context can use.
    end: Option<u64>,
    /// The handle of the physical memory behind a mapping.
    handle: Option<u64>,
}

#[derive(Clone, Default)]
struct State {
    by_start: BTreeMap<u64, Allocation>,
    /// The physical memory that this process made itself, with the kind that a mapping of it has.
    handles: FxHashMap<u64, Kind>,
    /// The end of each reserved range of addresses, by its start.
    reservations: BTreeMap<u64, u64>,
    has_imported_arrays: bool,
}

/// All allocations of the program that the driver's callbacks have reported.
#[derive(Default)]
pub struct Allocations(Mutex<State>);

impl Allocations {
    pub fn apply(&self, driver: &Driver, owner: Option<Context>, change: MemoryChange) {
        let new = |kind| Allocation { kind, owner, end: None, handle: None };
        // This case calls the driver, so it comes before the mutex is taken.
        if let MemoryChange::AllocatedInStream(start, stream) = change {
            let kind = match () {
                () if driver.is_capturing(stream) => Kind::Transient,
                () if driver.is_managed(start) => Kind::Managed,
                () if driver.is_on_host(start) => Kind::Pinned,
                () => Kind::Pooled,
            };
            lock(&self.0).by_start.insert(start, new(kind));
            return;
        }
        let State { by_start, handles, reservations, has_imported_arrays } = &mut *lock(&self.0);
        match change {
            MemoryChange::AllocatedInStream(..) => {}
            // Asking for a variable's address again must not undo its export.
            MemoryChange::Allocated(start, MemoryKind::Variable) => {
                _ = by_start.entry(start).or_insert(new(Kind::Transient))
            }
            MemoryChange::Allocated(start, MemoryKind::Device) => _ = by_start.insert(start, new(Kind::Device)),
            MemoryChange::Allocated(start, MemoryKind::Managed) => _ = by_start.insert(start, new(Kind::Managed)),
            MemoryChange::Allocated(start, MemoryKind::Pinned) => _ = by_start.insert(start, new(Kind::Pinned)),
            MemoryChange::Allocated(start, MemoryKind::Imported) => _ = by_start.insert(start, new(Kind::Shared)),
            MemoryChange::Registered(range) => {
                by_start.insert(range.start, Allocation { end: Some(range.end), ..new(Kind::Pinned) });
            }
            MemoryChange::Mapped { range, handle } => {
                let kind = handles.get(&handle).copied().unwrap_or(Kind::Shared);
                by_start.insert(range.start, Allocation { end: Some(range.end), handle: Some(handle), ..new(kind) });
            }
            MemoryChange::Freed(range) => {
                while let Some((&start, _)) = by_start.range(range.clone()).next() {
                    by_start.remove(&start);
                }
            }
            MemoryChange::Exported(range) => {
                let first = by_start.range(..=range.start).next_back().map_or(range.start, |(start, _)| *start);
                by_start.range_mut(first..range.end).for_each(|(_, allocation)| allocation.kind = Kind::Shared);
            }
            MemoryChange::HandleCreated { handle, is_on_host } => {
                handles.insert(handle, if is_on_host { Kind::Pinned } else { Kind::Mapped });
            }
            MemoryChange::HandleExported(handle) => {
                handles.remove(&handle);
                let mappings = by_start.values_mut().filter(|allocation| allocation.handle == Some(handle));
                mappings.for_each(|allocation| allocation.kind = Kind::Shared);
            }
            MemoryChange::HandleReleased(handle) => _ = handles.remove(&handle),
            MemoryChange::Reserved(range) => _ = reservations.insert(range.start, range.end),
            MemoryChange::Unreserved(start) => _ = reservations.remove(&start),
            MemoryChange::ArrayImported => *has_imported_arrays = true,
        }
    }

    /// Drops the allocations of a context. Mappings and pool memory belong to no context, so they stay.
    pub fn forget(&self, context: Context) {
        lock(&self.0).by_start.retain(|_, allocation| {
            let is_owned = allocation.owner == Some(context);
            allocation.owner.take_if(|_| is_owned);
            !is_owned || allocation.handle.is_some() || allocation.kind == Kind::Pooled
        });
    }

    /// The contexts that have allocated memory.
    pub fn contexts(&self) -> FxHashSet<Context> {
        lock(&self.0).by_start.values().filter_map(|allocation| allocation.owner).collect()
    }

    pub fn has_imported_arrays(&self) -> bool {
        lock(&self.0).has_imported_arrays
    }

    /// Every allocation that matters to a kernel on this target, whose context must be current.
    pub fn regions(&self, driver: &Driver, target: LaunchTarget) -> Vec<Region> {
        let State { by_start, reservations, .. } = lock(&self.0).clone();
        let region = |(start, allocation): (u64, Allocation)| {
            let (range, treatment) = allocation.describe(start, driver, target)?;
            let reservation = reservations.range(..=start).next_back().filter(|(_, end)| start < **end);
            Some(Region { range, treatment, reservation: reservation.map(|(start, _)| *start) })
        };
        by_start.into_iter().filter_map(region).collect()
    }

    /// The hazard of the allocation that holds an address, if it has one.
    pub fn hazard_at(&self, driver: &Driver, target: LaunchTarget, address: u64) -> Option<ReplayHazard> {
        let (start, allocation) = lock(&self.0).by_start.range(..=address).next_back().map(|(at, one)| (*at, *one))?;
        match allocation.describe(start, driver, target)? {
            (range, Treatment::Hazard(hazard)) if range.contains(&address) => Some(hazard),
            _ => None,
        }
    }
}

impl Allocation {
    /// The allocation's range and treatment. `None` if kernels on this target cannot write to it, and nobody else uses
    /// it.
    fn describe(self, start: u64, driver: &Driver, target: LaunchTarget) -> Option<(Range<u64>, Treatment)> {
        let treatment = match self.kind {
            Kind::Shared => Treatment::Hazard(ReplayHazard::SharedMemory),
            Kind::Pinned => Treatment::Hazard(ReplayHazard::PinnedMemory),
            Kind::Managed => Treatment::Hazard(ReplayHazard::ManagedMemory),
            Kind::Transient => Treatment::SavedIfReached,
            Kind::Device if self.owner == Some(target.context) => Treatment::Saved,
            Kind::Device | Kind::Mapped if !driver.may_write(start) => return None,
            Kind::Device | Kind::Mapped | Kind::Pooled => match driver.device_of(start) {
                Some(device) if device != target.device => Treatment::Hazard(ReplayHazard::PeerMemory),
                _ => Treatment::Saved,
            },
        };
        match driver.reachable_allocation(start) {
            Some(range) => Some((range, treatment)),
            None if self.kind == Kind::Shared => Some((start..self.end?, treatment)),
            None => None,
        }
    }
}
