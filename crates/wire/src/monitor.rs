//! What `gpuscope monitor` asks of the collectors while the program runs.

/// How much all processes record. Each level but [`Detail::Markers`] includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Detail {
    /// The calls that end steps, wait, copy, allocate or launch a graph or a collective.
    Steps,
    /// Every launch too.
    #[default]
    Calls,
    /// A progress marker after every launch, where CUPTI's tracing would cost too much.
    Markers,
    /// The GPU's work from CUPTI, with each graph as a whole.
    Kernels,
    /// The kernels of graphs too. After this level, graphs are never traced as a whole again.
    GraphNodes,
}

impl Detail {
    pub const ALL: [Self; 5] = [Self::Steps, Self::Calls, Self::Markers, Self::Kernels, Self::GraphNodes];

    pub fn from_code(code: u8) -> Self {
        Self::ALL.get(usize::from(code)).copied().unwrap_or_default()
    }

    pub fn has_every_launch(self) -> bool {
        self >= Self::Calls
    }

    pub fn has_kernels(self) -> bool {
        self >= Self::Kernels
    }
}

/// The calls of one process that end its steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StepBoundary {
    /// The id of their [`CallKey`](crate::records::CallKey), or zero while no loop is known.
    pub key: u32,
    /// One in this many of them is followed by a progress marker. With zero, none is.
    pub stride: u32,
}

impl StepBoundary {
    pub fn pack(self) -> u64 {
        u64::from(self.key) << 32 | u64::from(self.stride)
    }

    pub fn unpack(bits: u64) -> Self {
        Self { key: (bits >> 32) as u32, stride: bits as u32 }
    }
}

/// The bits of `MonitoredCall::markers`. A progress marker is a CUDA event of ours in the stream of a launch.
pub mod marker {
    pub const BEFORE: u8 = 1;
    pub const AFTER: u8 = 2;
    /// The marker after the launch is the one that [`StepBoundary`](super::StepBoundary) asks for.
    pub const AT_BOUNDARY: u8 = 4;
}

/// While every launch is recorded, a progress marker follows a launch at most this often, in nanoseconds.
pub const MARKER_SPACING_NS: u64 = 2_000_000;
