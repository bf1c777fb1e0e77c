//! The interface between Vulkan's loader and a layer, and the functions that begin and end instances and devices.

use std::ffi::{CStr, c_char, c_void};
use std::mem::transmute;

use ash::vk::{self, Handle};
use gpuscope_wire::host::{GraphicsCall, graphics_api};
use gpuscope_wire::now;

use super::device::{DEVICES, Device, DeviceRequest};
use super::instance::{INSTANCES, Instance};
use super::{chained, functions, timer};
use crate::{events, stubs};

type Allocator<'a> = *const vk::AllocationCallbacks<'a>;

/// `VkNegotiateLayerInterface`.
#[repr(C)]
struct Negotiation {
    _type_and_next: [usize; 2],
    version: u32,
    instance_function: vk::PFN_vkGetInstanceProcAddr,
    device_function: vk::PFN_vkGetDeviceProcAddr,
    physical_device_function: usize,
}

/// The start of `VkLayerInstanceCreateInfo` and `VkLayerDeviceCreateInfo`.
#[repr(C)]
struct LoaderInfo {
    _type_and_next: [usize; 2],
    /// Zero if the struct holds the list of layers.
    purpose: u32,
    next_layer: *const NextLayer,
}

/// `VkLayerDeviceLink`. `VkLayerInstanceLink` differs only in its last field.
#[repr(C)]
struct NextLayer {
    following: *const NextLayer,
    instance_function: vk::PFN_vkGetInstanceProcAddr,
    device_function: Option<vk::PFN_vkGetDeviceProcAddr>,
}

/// The loader calls this first. The manifest names it, as the usual name would be visible wherever we are preloaded.
#[unsafe(no_mangle)]
unsafe extern "system" fn gpuscope_negotiate_layer(negotiation: *mut Negotiation) -> vk::Result {
    // SAFETY: the loader passes this struct, for us to fill.
    unsafe {
        (*negotiation).version = (*negotiation).version.min(2);
        (&raw mut (*negotiation).instance_function).write(instance_function);
        (&raw mut (*negotiation).device_function).write(device_function);
        (*negotiation).physical_device_function = 0;
    }
    vk::Result::SUCCESS
}

/// Takes the next layer from the loader's list, so that it finds its own successor there.
unsafe fn take_next_layer<'a>(chain: *const c_void, kind: vk::StructureType) -> Option<&'a NextLayer> {
    // SAFETY: the loader puts these structs into the chain, and expects each layer to change them.
    unsafe {
        let info = chained::<LoaderInfo>(chain, kind).find(|info| (**info).purpose == 0)?;
        let next = (*info).next_layer.as_ref()?;
        (*info).next_layer = next.following;
        Some(next)
    }
}

fn timed<T>(name: &CStr, object: u64, call: impl FnOnce() -> T) -> T {
    let start = now();
    let result = call();
    let record = GraphicsCall { start, end: now(), object, api: graphics_api::VULKAN, ..GraphicsCall::default() };
    if crate::settings().vulkan.is_some() {
        events::send_call(&record, name);
    }
    result
}

fn function_at(address: usize) -> vk::PFN_vkVoidFunction {
    // SAFETY: callers cast it to the type that belongs to the name for which they asked.
    unsafe { transmute::<usize, vk::PFN_vkVoidFunction>(address) }
}

fn wrapped(name: &CStr, real: vk::PFN_vkVoidFunction) -> vk::PFN_vkVoidFunction {
    match functions::observer(name.to_bytes()) {
        Some(observe) => function_at(stubs::wrap(name, graphics_api::VULKAN, real? as usize, observe)),
        None => real,
    }
}

unsafe extern "system" fn instance_function(instance: vk::Instance, name: *const c_char) -> vk::PFN_vkVoidFunction {
    // SAFETY: the name is a C string.
    let text = unsafe { CStr::from_ptr(name) };
    let own = match text.to_bytes() {
        b"vkGetInstanceProcAddr" => instance_function as *const (),
        b"vkCreateInstance" => create_instance as *const (),
        b"vkDestroyInstance" => destroy_instance as *const (),
        b"vkCreateDevice" => create_device as *const (),
        b"vkGetDeviceProcAddr" => device_function as *const (),
        b"vkDestroyDevice" => destroy_device as *const (),
        // SAFETY: these are the caller's own arguments.
        _ => return wrapped(text, unsafe { (INSTANCES.get(instance.as_raw() as usize)?.lookup)(instance, name) }),
    };
    function_at(own as usize)
}

unsafe extern "system" fn device_function(device: vk::Device, name: *const c_char) -> vk::PFN_vkVoidFunction {
    // SAFETY: the name is a C string.
    let text = unsafe { CStr::from_ptr(name) };
    let own = match text.to_bytes() {
        b"vkGetDeviceProcAddr" => device_function as *const (),
        b"vkDestroyDevice" => destroy_device as *const (),
        _ => {
            let state = DEVICES.get(device.as_raw() as usize).filter(|state| !state.hides(text))?;
            // SAFETY: these are the caller's own arguments.
            return wrapped(text, unsafe { (state.lookup)(device, name) });
        }
    };
    function_at(own as usize)
}

unsafe extern "system" fn create_instance(
    info: &vk::InstanceCreateInfo,
    allocator: Allocator,
    created: *mut vk::Instance,
) -> vk::Result {
    // SAFETY: the arguments are those of `vkCreateInstance`, and the next layer returns a function of that type.
    unsafe {
        let next = take_next_layer(info.p_next, vk::StructureType::LOADER_INSTANCE_CREATE_INFO);
        let Some(lookup) = next.map(|next| next.instance_function) else { return FAILED };
        let Some(create) = lookup(vk::Instance::null(), c"vkCreateInstance".as_ptr()) else { return FAILED };
        let create = transmute::<unsafe extern "system" fn(), vk::PFN_vkCreateInstance>(create);
        let result = timed(c"vkCreateInstance", 0, || create(info, allocator, created));
        if result == vk::Result::SUCCESS {
            INSTANCES.insert((*created).as_raw() as usize, Instance::new(*created, lookup, info));
        }
        result
    }
}

const FAILED: vk::Result = vk::Result::ERROR_INITIALIZATION_FAILED;

unsafe extern "system" fn destroy_instance(instance: vk::Instance, allocator: Allocator) {
    if let Some(state) = INSTANCES.remove(instance.as_raw() as usize) {
        // SAFETY: these are the caller's own arguments.
        timed(c"vkDestroyInstance", instance.as_raw(), || unsafe {
            (state.next.destroy_instance)(instance, allocator)
        });
    }
}

unsafe extern "system" fn create_device(
    physical: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo,
    allocator: Allocator,
    created: *mut vk::Device,
) -> vk::Result {
    let Some(instance) = INSTANCES.get(physical.as_raw() as usize) else { return FAILED };
    // SAFETY: the arguments are those of `vkCreateDevice`, and the next layer returns a function of that type.
    unsafe {
        let Some(next) = take_next_layer(info.p_next, vk::StructureType::LOADER_DEVICE_CREATE_INFO) else {
            return FAILED;
        };
        let create = (next.instance_function)(instance.handle, c"vkCreateDevice".as_ptr());
        let (Some(create), Some(lookup)) = (create, next.device_function) else { return FAILED };
        let create = transmute::<unsafe extern "system" fn(), vk::PFN_vkCreateDevice>(create);
        let request = DeviceRequest::new(&instance, physical, info);
        let info = request.applied_to(info);
        let result = timed(c"vkCreateDevice", physical.as_raw(), || create(physical, &info, allocator, created));
        if result == vk::Result::SUCCESS {
            DEVICES.insert((*created).as_raw() as usize, Device::new(*created, lookup, request));
            timer::collect_at_exit();
        }
        result
    }
}

unsafe extern "system" fn destroy_device(device: vk::Device, allocator: Allocator) {
    if let Some(state) = DEVICES.remove(device.as_raw() as usize) {
        state.timer.iter().for_each(|timer| timer.destroy());
        // SAFETY: these are the caller's own arguments.
        timed(c"vkDestroyDevice", device.as_raw(), || unsafe { (state.destroy)(device, allocator) });
    }
}
