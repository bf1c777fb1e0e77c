//! What a call to the driver does to a GPU's work and memory.

use std::ffi::CStr;
use std::marker::PhantomData;

use crate::capture_call::CaptureCall;
use crate::driver::shape_of;
use crate::library::c_slice;
use crate::memory_calls::MemoryFunction;
use crate::{ApiDomain, Cupti, DriverCall, Graph, GraphExec, Launch, MemoryChange, NodeEdit, NodeKind, Stream, sys};

/// The effect of a driver call that matters to counter collection.
#[derive(Debug)]
pub enum Operation<'a> {
    /// A kernel launch, with the kernel's mangled name.
    Launch(Launch<'a>, Option<&'a CStr>),
    LaunchGraph(GraphExec, Stream),
    /// A copy, a memset, or other work that goes into a stream.
    OtherWork,
    /// A change to memory or graphs that has not happened yet, or has failed.
    Pending,
    Memory(MemoryChange),
    /// The executable graph now does what the graph does.
    DefineGraph(GraphExec, Graph),
    /// A change to an executable graph. It is `None` if a copy of the graph cannot follow it.
    EditGraph(GraphExec, Option<NodeEdit<'a>>),
    DestroyGraph(GraphExec),
    BeginCapture,
    EndCapture,
    CreateContext,
    CreateSurface,
    ProfilerStart,
    ProfilerStop,
}

/// What a launch puts into a stream.
#[derive(Clone, Copy, Debug)]
pub enum SubmittedWork {
    /// A `CUfunction` or a `CUkernel`.
    Kernel(usize),
    Graph(GraphExec),
}

/// The launch of a kernel or a graph, without the details that cost time to read.
#[derive(Clone, Copy, Debug)]
pub struct Submission {
    pub work: SubmittedWork,
    pub stream: Stream,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Launch,
    LaunchEx,
    LaunchCooperative,
    LaunchGraph,
    OtherWork,
    Memory(MemoryFunction),
    Instantiate,
    UpdateGraph,
    EditGraph(Option<NodeKind>),
    DestroyGraph,
    BeginCapture,
    EndCapture,
    CreateContext,
    CreateSurface,
    ProfilerStart,
    ProfilerStop,
}

impl Role {
    fn is_work(self) -> bool {
        use Role::*;
        matches!(self, Launch | LaunchEx | LaunchCooperative | LaunchGraph | OtherWork | BeginCapture | EndCapture)
    }
}

/// Classifies a driver function. Its arguments are read only if its exact name is known; others are matched by prefix.
fn role_of(name: &str) -> Option<Role> {
    const WORK: [&str; 9] = [
        "Launch",
        "MemBatchDecompress",
        "Memcpy",
        "Memset",
        "MemPrefetch",
        "MemDiscard",
        "StreamWrite",
        "StreamBatchMemOp",
        "StreamAddCallback",
    ];
    let name = name.strip_prefix("cu")?.trim_end_matches("_ptsz").trim_end_matches("_ptds");
    Some(match name {
        "LaunchKernel" => Role::Launch,
        "LaunchKernelEx" => Role::LaunchEx,
        "LaunchCooperativeKernel" => Role::LaunchCooperative,
        "GraphLaunch" => Role::LaunchGraph,
        "GraphInstantiate" | "GraphInstantiate_v2" | "GraphInstantiateWithFlags" | "GraphInstantiateWithParams" => {
            Role::Instantiate
        }
        "GraphExecUpdate" | "GraphExecUpdate_v2" => Role::UpdateGraph,
        "GraphExecDestroy" => Role::DestroyGraph,
        "GraphExecKernelNodeSetParams_v2" => Role::EditGraph(Some(NodeKind::Kernel)),
        "GraphExecMemcpyNodeSetParams" => Role::EditGraph(Some(NodeKind::Copy)),
        "GraphExecMemsetNodeSetParams" => Role::EditGraph(Some(NodeKind::Memset)),
        "GraphExecChildGraphNodeSetParams" => Role::EditGraph(Some(NodeKind::ChildGraph)),
        "GraphNodeSetEnabled" => Role::EditGraph(None),
        "SurfObjectCreate" => Role::CreateSurface,
        "ProfilerStart" => Role::ProfilerStart,
        "ProfilerStop" => Role::ProfilerStop,
        _ if name.starts_with("GraphExec") && name.contains("NodeSetParams") => Role::EditGraph(None),
        _ if CaptureCall::named(name) == Some(CaptureCall::Begin) => Role::BeginCapture,
        _ if CaptureCall::named(name) == Some(CaptureCall::End) => Role::EndCapture,
        _ if WORK.iter().any(|start| name.starts_with(start)) => Role::OtherWork,
        _ if name.starts_with("CtxCreate") || name == "DevicePrimaryCtxRetain" => Role::CreateContext,
        _ => Role::Memory(MemoryFunction::named(name)?),
    })
}

/// The table that decodes driver calls into [`Operation`]s.
#[derive(Debug)]
pub struct Operations {
    /// For each function id, its role and whether its null stream is the per-thread one.
    roles: Vec<Option<(Role, bool)>>,
}

impl Operations {
    pub fn new(cupti: &Cupti) -> Self {
        let mut roles = Vec::new();
        for (id, name) in cupti.api_functions(ApiDomain::Driver) {
            roles.resize(id as usize, None);
            roles.push(role_of(name).map(|role| (role, name.ends_with("_ptsz"))));
        }
        Self { roles }
    }

    pub fn function_ids(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.roles).filter_map(|(id, role)| role.map(|_| id))
    }

    /// The ids of the functions that put work into a stream, or begin or end a graph's capture.
    pub fn work_function_ids(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.roles).filter_map(|(id, role)| role.filter(|(role, _)| role.is_work()).map(|_| id))
    }

    /// Whether the function of this name is among the [work functions](Self::work_function_ids).
    pub fn is_work_function(name: &str) -> bool {
        role_of(name).is_some_and(Role::is_work)
    }

    /// Returns `None` for a call that launches nothing.
    pub fn submission(&self, call: &DriverCall) -> Option<Submission> {
        let (role, per_thread) = (*self.roles.get(call.id as usize)?)?;
        // SAFETY: the role comes from the function's name, and so says what its arguments are.
        let (work, stream) = unsafe {
            match role {
                Role::Launch | Role::LaunchCooperative => {
                    let arguments: sys::LaunchParams = call.arguments()?;
                    (SubmittedWork::Kernel(arguments.f), arguments.hStream)
                }
                Role::LaunchEx => {
                    let arguments: sys::LaunchExParams = call.arguments()?;
                    (
                        SubmittedWork::Kernel(arguments.f),
                        (arguments.config as *const sys::LaunchConfig).as_ref()?.hStream,
                    )
                }
                Role::LaunchGraph => {
                    let arguments: sys::GraphLaunchParams = call.arguments()?;
                    (SubmittedWork::Graph(GraphExec(arguments._graph)), arguments.hStream)
                }
                _ => return None,
            }
        };
        Some(Submission { work, stream: Stream::new(stream, per_thread) })
    }

    /// The mangled name of the kernel that a call launches.
    pub fn kernel_name<'a>(&self, call: &DriverCall<'a>) -> Option<&'a CStr> {
        // SAFETY: the function launches a kernel.
        matches!(self.submission(call)?.work, SubmittedWork::Kernel(_)).then(|| unsafe { call.kernel_name() })?
    }

    pub fn decode<'a>(&self, call: &DriverCall<'a>) -> Option<Operation<'a>> {
        let (role, per_thread) = (*self.roles.get(call.id as usize)?)?;
        // SAFETY: the role comes from the function's name, and so says what its arguments are.
        unsafe {
            Some(match role {
                Role::Launch | Role::LaunchEx | Role::LaunchCooperative => launch(call, role, per_thread)
                    .map_or(Operation::OtherWork, |launch| Operation::Launch(launch, call.kernel_name())),
                Role::LaunchGraph => {
                    let arguments: sys::GraphLaunchParams = call.arguments()?;
                    Operation::LaunchGraph(GraphExec(arguments._graph), Stream::new(arguments.hStream, per_thread))
                }
                Role::OtherWork => Operation::OtherWork,
                Role::BeginCapture => Operation::BeginCapture,
                Role::EndCapture => Operation::EndCapture,
                Role::CreateSurface => Operation::CreateSurface,
                Role::ProfilerStart => Operation::ProfilerStart,
                Role::ProfilerStop => Operation::ProfilerStop,
                Role::CreateContext => Operation::CreateContext,
                Role::Memory(function) if function.takes_effect(call) => {
                    function.decode(call, per_thread).map_or(Operation::Pending, Operation::Memory)
                }
                // Once it returns, another thread may get the same handle.
                Role::DestroyGraph if call.is_entering() => graph_change(call, role)?,
                Role::Instantiate | Role::UpdateGraph | Role::EditGraph(_) if call.has_succeeded() => {
                    graph_change(call, role)?
                }
                _ => Operation::Pending,
            })
        }
    }
}

/// # Safety
/// `role` must be that of the call.
unsafe fn launch<'a>(call: &DriverCall<'a>, role: Role, per_thread: bool) -> Option<Launch<'a>> {
    // SAFETY: the role says what the arguments are, and the program keeps what they point to during its call.
    unsafe {
        if role == Role::LaunchEx {
            let arguments: sys::LaunchExParams = call.arguments()?;
            let config = (arguments.config as *const sys::LaunchConfig).as_ref()?;
            let attributes = c_slice(config.attrs, if config.attrs == 0 { 0 } else { config.numAttrs as usize });
            let stream = Stream::new(config.hStream, per_thread);
            return Some(Launch::new(
                arguments.f,
                shape_of!(config),
                stream,
                attributes.into(),
                [arguments.kernelParams, arguments.extra],
            ));
        }
        let arguments: sys::LaunchParams = call.arguments()?;
        let (attributes, extra) = match role {
            Role::Launch => (Vec::new(), call.arguments::<sys::LaunchExtraParams>()?.extra),
            _ => (
                vec![sys::LaunchAttribute {
                    id: sys::CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
                    value: [1, 0, 0, 0, 0, 0, 0, 0],
                }],
                0,
            ),
        };
        Some(Launch::new(
            arguments.f,
            shape_of!(arguments),
            Stream::new(arguments.hStream, per_thread),
            attributes,
            [arguments.kernelParams, extra],
        ))
    }
}

/// # Safety
/// `role` must be that of the call, and a call that returns something through a pointer must have succeeded.
unsafe fn graph_change<'a>(call: &DriverCall, role: Role) -> Option<Operation<'a>> {
    // SAFETY: the role says what the arguments are.
    unsafe {
        let exec = || call.arguments::<sys::ExecParams>().map(|arguments| GraphExec(arguments.hGraphExec));
        Some(match role {
            Role::Instantiate => {
                let arguments: sys::InstantiateParams = call.arguments()?;
                let exec = *(arguments.phGraphExec as *const usize).as_ref()?;
                Operation::DefineGraph(GraphExec(exec), Graph(arguments.hGraph))
            }
            Role::UpdateGraph => Operation::DefineGraph(exec()?, Graph(call.arguments::<sys::UpdateParams>()?.hGraph)),
            Role::EditGraph(kind) => {
                let edit = |kind| {
                    let sys::NodeEditParams { hNode: node, _change: change, .. } = call.arguments()?;
                    Some(NodeEdit { kind, node, change, call: PhantomData })
                };
                Operation::EditGraph(exec()?, kind.and_then(edit))
            }
            Role::DestroyGraph => Operation::DestroyGraph(exec()?),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_read_only_for_names_that_are_known() {
        assert_eq!(role_of("cuLaunchKernelEx_ptsz"), Some(Role::LaunchEx));
        assert_eq!(role_of("cuLaunchKernelEx_v2"), Some(Role::OtherWork));
        assert_eq!(role_of("cuMemcpyHtoD_v2_ptds"), Some(Role::OtherWork));
        // The first version has addresses of 32 bits.
        assert_eq!(role_of("cuMemAlloc"), None);
        assert_eq!(role_of("cuCtxSynchronize"), None);
    }

    #[test]
    fn each_kind_of_capture_begins_and_ends() {
        for (begin, end) in [
            ("cuStreamBeginRecaptureToGraph_ptsz", "cuStreamEndCapture_ptsz"),
            ("cuStreamBeginCaptureToCig", "cuStreamEndCaptureToCig"),
        ] {
            assert_eq!([begin, end].map(role_of), [Some(Role::BeginCapture), Some(Role::EndCapture)]);
        }
    }
}
