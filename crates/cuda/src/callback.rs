//! Subscribes to CUPTI's callbacks, which run on the program's threads, and decodes them.

use std::ffi::{CStr, c_char, c_void};
use std::marker::PhantomData;
use std::sync::OnceLock;

use crate::library::{c_slice, c_text, call};
use crate::switches::Switches;
use crate::{ApiDomain, Callback, Context, Cupti, CuptiClient, CuptiSwitch, Driver, DriverCall, Error, Result, sys};

/// A decoded CUPTI callback.
#[derive(Debug)]
pub enum CallbackEvent<'a> {
    DriverInitialized,
    ContextCreated,
    ContextEnding(Context),
    /// A module has been loaded, from this cubin.
    ModuleLoaded(&'a [u8]),
    /// A kernel of this cubin is being launched. Its module may have been loaded before CUPTI was.
    ModuleUsed(&'a [u8]),
    GraphNodeCreated {
        node: u64,
        original: Option<u64>,
    },
    /// The program enters or leaves a driver function that is watched.
    Call(DriverCall<'a>),
    /// CUPTI has shut itself down, for this reason.
    FatalError(String),
    /// A callback that the [in-process profiler](CuptiClient::InProcess) has enabled.
    ForInProcessProfiler(RawCallback<'a>),
    /// A call that the [workaround for CUPTI's leak](CuptiClient::LeakWorkaround) watches.
    ForLeakWorkaround(DriverCall<'a>),
}

/// The undecoded arguments of a callback, to be passed on to another tool.
#[derive(Debug)]
pub struct RawCallback<'a> {
    domain: u32,
    id: u32,
    data: *const c_void,
    lifetime: PhantomData<&'a c_void>,
}

impl RawCallback<'_> {
    /// # Safety
    /// The two must be what a tool has given to `cuptiSubscribe`.
    pub unsafe fn pass_to(&self, function: Callback, user_data: usize) {
        // SAFETY: the caller vouches for the function, and the data lives as long as we do.
        unsafe { function(user_data as *mut c_void, self.domain, self.id, self.data) }
    }
}

/// The function that receives a subscription's events. It must not unwind.
pub type EventHandler = fn(CallbackEvent);

/// The type of `cuptiSubscribe` and `cuptiSubscribe_v2`, with opaque arguments. The older function ignores the last
/// argument, which travels in a register.
pub type RawSubscribe = unsafe extern "C" fn(handle: usize, callback: usize, data: usize, parameters: usize) -> u32;

impl Cupti {
    /// `cuptiSubscribe` and `cuptiSubscribe_v2`, for passing on the calls of others.
    pub fn raw_subscribe_functions(&self) -> [Option<RawSubscribe>; 2] {
        let first = self.functions.cuptiSubscribe.map(|function| function as *const ());
        let second = self.functions.cuptiSubscribe_v2.map(|function| function as *const ());
        // SAFETY: every argument of both is a pointer.
        [first, second].map(|function| function.map(|at| unsafe { std::mem::transmute::<*const (), RawSubscribe>(at) }))
    }
}

#[derive(Debug)]
struct Subscriber {
    cupti: &'static Cupti,
    handler: EventHandler,
    switches: Switches,
    /// The ids of the functions that CUPTI names and the driver lacks. Finding them takes the loader's lock, so it is
    /// done once, at CUPTI's first refusal.
    missing_functions: OnceLock<Vec<u32>>,
}

impl Subscriber {
    /// A CUPTI that is newer than the driver refuses the functions that the driver lacks. No program can call those.
    fn is_for_missing_function(&self, switch: CuptiSwitch) -> bool {
        let (CuptiSwitch::Function(ApiDomain::Driver, id)
        | CuptiSwitch::Callback { domain: sys::CUPTI_CB_DOMAIN_DRIVER_API, id }) = switch
        else {
            return false;
        };
        let find = || {
            let functions = self.cupti.api_functions(ApiDomain::Driver).into_iter();
            functions.filter(|(_, name)| Driver::lacks(name)).map(|(id, _)| id).collect()
        };
        self.missing_functions.get_or_init(find).contains(&id)
    }
}

/// The process's one subscription to CUPTI, which also keeps other tools from taking CUPTI unnoticed. It lasts until
/// [`unsubscribe`](Self::unsubscribe), or as long as the process.
#[derive(Debug)]
pub struct Subscription {
    subscriber: &'static Subscriber,
    handle: usize,
}

impl Subscription {
    /// Subscribes, with the events of start-up and of fatal errors switched on.
    pub fn new(cupti: &'static Cupti, name: &'static CStr, handler: EventHandler) -> Result<Self> {
        let subscriber = Subscriber { cupti, handler, switches: Switches::new(), missing_functions: OnceLock::new() };
        let subscriber: &Subscriber = Box::leak(Box::new(subscriber));
        let data = std::ptr::from_ref(subscriber).cast_mut().cast();
        let mut handle = 0;
        let mut other = [0_u8; 256];
        let mut parameters = sys::SubscriberParams {
            structSize: size_of::<sys::SubscriberParams>(),
            subscriberName: name.as_ptr() as usize,
            oldSubscriberName: other.as_mut_ptr() as usize,
            oldSubscriberSize: other.len() - 1,
        };
        // SAFETY: `subscriber` lives for ever and is what `dispatch` expects; the rest outlives the call.
        let subscribed = unsafe {
            match call!(cupti, cuptiSubscribe_v2(&mut handle, dispatch, data, &mut parameters)) {
                Err(Error::Missing(_)) => call!(cupti, cuptiSubscribe(&mut handle, dispatch, data)),
                result => result,
            }
        };
        if subscribed.as_ref().is_err_and(Error::is_other_subscriber) {
            let other = CStr::from_bytes_until_nul(&other).unwrap_or_default().to_string_lossy();
            return Err(Error::OtherSubscriber((!other.is_empty()).then(|| other.into_owned())));
        }
        subscribed?;
        let subscription = Self { subscriber, handle };
        subscription.set(sys::CUPTI_CB_DOMAIN_RESOURCE, sys::CUPTI_CBID_RESOURCE_CU_INIT_FINISHED, true)?;
        subscription.set(sys::CUPTI_CB_DOMAIN_RESOURCE, sys::CUPTI_CBID_RESOURCE_CONTEXT_CREATED, true)?;
        // Early releases of CUDA 12 have no such callback.
        let _ = subscription.set(sys::CUPTI_CB_DOMAIN_STATE, sys::CUPTI_CBID_STATE_FATAL_ERROR, true);
        Ok(subscription)
    }

    /// Frees CUPTI for another subscriber. The handler's data stays, as another thread may be in a callback.
    pub fn unsubscribe(self) -> Result<()> {
        // SAFETY: the handle is live, and is not used again.
        unsafe { call!(self.subscriber.cupti, cuptiUnsubscribe(self.handle)) }
    }

    pub fn watch_graph_nodes(&self, enabled: bool) -> Result<()> {
        self.set(sys::CUPTI_CB_DOMAIN_RESOURCE, sys::CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, enabled)?;
        self.set(sys::CUPTI_CB_DOMAIN_RESOURCE, sys::CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, enabled)
    }

    pub fn watch_modules_and_context_ends(&self) -> Result<()> {
        self.set(sys::CUPTI_CB_DOMAIN_RESOURCE, sys::CUPTI_CBID_RESOURCE_MODULE_LOADED, true)?;
        self.watch_context_ends()
    }

    pub fn watch_context_ends(&self) -> Result<()> {
        self.set(sys::CUPTI_CB_DOMAIN_RESOURCE, sys::CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, true)
    }

    pub fn watch_driver_function(&self, id: u32, enabled: bool) -> Result<()> {
        self.set(sys::CUPTI_CB_DOMAIN_DRIVER_API, id, enabled)
    }

    fn set(&self, domain: u32, id: u32, enabled: bool) -> Result<()> {
        self.switch(CuptiClient::Collector, CuptiSwitch::Callback { domain, id }, enabled)
    }

    pub fn handle(&self) -> usize {
        self.handle
    }

    /// Turns a switch on or off for one client. In CUPTI it stays on while any client wants it.
    pub fn switch(&self, tool: CuptiClient, switch: CuptiSwitch, on: bool) -> Result<()> {
        let Subscriber { cupti, switches, .. } = self.subscriber;
        let apply = |on| match switch {
            CuptiSwitch::Kind(kind) => cupti.set_kind(kind, on),
            CuptiSwitch::Function(domain, id) => cupti.set_api_function(domain, id, on),
            // SAFETY: the handle is live, and the rest are plain values.
            CuptiSwitch::Callback { domain, id } => unsafe {
                call!(cupti, cuptiEnableCallback(u32::from(on), self.handle, domain, id))
            },
        };
        match switches.set(tool, switch, on, apply) {
            Err(_) if tool != CuptiClient::InProcess && self.subscriber.is_for_missing_function(switch) => Ok(()),
            result => result,
        }
    }

    /// Switches all callbacks that this release of CUPTI has in a domain.
    pub fn switch_domain(&self, tool: CuptiClient, domain: u32, on: bool) {
        const MAX_OTHER_IDS: u32 = 64;
        let ids: Vec<u32> = match ApiDomain::ALL.into_iter().find(|api| api.callback_domain() == domain) {
            Some(api) => self.subscriber.cupti.api_functions(api).into_iter().map(|(id, _)| id).collect(),
            None => (1..MAX_OTHER_IDS).collect(),
        };
        ids.into_iter().for_each(|id| _ = self.switch(tool, CuptiSwitch::Callback { domain, id }, on));
    }
}

unsafe extern "C" fn dispatch(subscriber: *mut c_void, domain: u32, id: u32, data: *const c_void) {
    // SAFETY: CUPTI passes back the pointer that we subscribed with, and the data that the domain and id call for.
    unsafe {
        let Subscriber { cupti, handler, switches, .. } = &*subscriber.cast::<Subscriber>();
        let is_for = |tool| switches.is_wanted_by(tool, CuptiSwitch::Callback { domain, id });
        let [is_for_in_process, is_for_workaround] = [CuptiClient::InProcess, CuptiClient::LeakWorkaround].map(is_for);
        if is_for_workaround && let Some(call) = DriverCall::new(id, data) {
            handler(CallbackEvent::ForLeakWorkaround(call));
        }
        // The end of a call may come after we have switched its callback off.
        if (!(is_for_in_process || is_for_workaround) || is_for(CuptiClient::Collector))
            && let Some(event) = decode(cupti, domain, id, data)
        {
            handler(event);
        }
        if is_for_in_process {
            handler(CallbackEvent::ForInProcessProfiler(RawCallback { domain, id, data, lifetime: PhantomData }));
        }
    }
}

unsafe fn decode<'a>(cupti: &Cupti, domain: u32, id: u32, data: *const c_void) -> Option<CallbackEvent<'a>> {
    // SAFETY: each arm casts `data` to the type that CUPTI documents for it, and checks it for null.
    unsafe {
        match (domain, id) {
            (sys::CUPTI_CB_DOMAIN_RESOURCE, sys::CUPTI_CBID_RESOURCE_CU_INIT_FINISHED) => {
                Some(CallbackEvent::DriverInitialized)
            }
            (sys::CUPTI_CB_DOMAIN_RESOURCE, sys::CUPTI_CBID_RESOURCE_CONTEXT_CREATED) => {
                Some(CallbackEvent::ContextCreated)
            }
            (sys::CUPTI_CB_DOMAIN_RESOURCE, sys::CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) => {
                Some(CallbackEvent::ContextEnding(Context(data.cast::<sys::ResourceData>().as_ref()?.context)))
            }
            (
                sys::CUPTI_CB_DOMAIN_RESOURCE,
                sys::CUPTI_CBID_RESOURCE_MODULE_LOADED | sys::CUPTI_CBID_RESOURCE_MODULE_PROFILED,
            ) => {
                let resource = data.cast::<sys::ResourceData>().as_ref()?;
                let module = (resource.resourceDescriptor as *const sys::ModuleData).as_ref()?;
                let cubin = (module.pCubin != 0).then(|| c_slice(module.pCubin, module.cubinSize))?;
                let is_new = id == sys::CUPTI_CBID_RESOURCE_MODULE_LOADED;
                Some(if is_new { CallbackEvent::ModuleLoaded(cubin) } else { CallbackEvent::ModuleUsed(cubin) })
            }
            (
                sys::CUPTI_CB_DOMAIN_RESOURCE,
                sys::CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED | sys::CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,
            ) => {
                let resource = data.cast::<sys::ResourceData>().as_ref()?;
                let graph = (resource.resourceDescriptor as *const sys::GraphData).as_ref()?;
                let id_of = |node| {
                    let mut id = 0;
                    call!(cupti, cuptiGetGraphNodeId(node, &mut id)).ok().map(|()| id)
                };
                let cloned = id == sys::CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED;
                let original = cloned.then(|| id_of(graph.originalNode)).flatten();
                Some(CallbackEvent::GraphNodeCreated { node: id_of(graph.node)?, original })
            }
            (sys::CUPTI_CB_DOMAIN_DRIVER_API, _) => DriverCall::new(id, data).map(CallbackEvent::Call),
            (sys::CUPTI_CB_DOMAIN_STATE, sys::CUPTI_CBID_STATE_FATAL_ERROR) => {
                let state = data.cast::<sys::StateData>().as_ref()?;
                let message = c_text(state.message as *const c_char);
                Some(CallbackEvent::FatalError(message.unwrap_or_else(|| format!("error {}", state.result))))
            }
            _ => None,
        }
    }
}
