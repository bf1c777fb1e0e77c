//! A device, and the changes that we make to its creation.

use std::ffi::{CStr, c_char};
use std::sync::Arc;

use ash::vk::{self, TaggedStructure};
use gpuscope_wire::GpuWorkload;

use super::instance::{Calibration, Gpu, Instance};
use super::timed_device::{HOST_RESET, TimedDevice};
use super::timer::DeviceTimer;
use super::{Registry, chained, names_contain};
use crate::call::array;
use crate::{events, stubs};

pub static DEVICES: Registry<Device> = Registry::new();

/// A device of the program.
pub struct Device {
    pub lookup: vk::PFN_vkGetDeviceProcAddr,
    pub destroy: vk::PFN_vkDestroyDevice,
    /// It is `None` if the device's work is not timed.
    pub timer: Option<Arc<DeviceTimer>>,
    hidden_functions: Vec<&'static CStr>,
}

/// What a device is created with: all that the program asks for, and what reads the GPU's clock and resets queries.
#[derive(Default)]
pub struct DeviceRequest {
    extensions: Vec<*const c_char>,
    /// It is `None` if the device's work is not to be timed.
    gpu: Option<Gpu>,
    /// The functions of the extensions that we have added. The program must not find them.
    hidden_functions: Vec<&'static CStr>,
    /// The feature that we add. It leads the program's chain of structs.
    added_feature: Option<vk::PhysicalDeviceHostQueryResetFeatures<'static>>,
}

impl DeviceRequest {
    /// # Safety
    /// The arguments must be those of a call of `vkCreateDevice`.
    pub unsafe fn new(instance: &Instance, physical: vk::PhysicalDevice, info: &vk::DeviceCreateInfo) -> Self {
        // SAFETY: the caller vouches for the arguments.
        unsafe {
            let extensions = array(info.pp_enabled_extension_names, info.enabled_extension_count).to_vec();
            let mut request = Self { extensions, ..Self::default() };
            let is_wanted = crate::settings().vulkan.is_some_and(|vulkan| vulkan.workload != GpuWorkload::None);
            let kind = vk::StructureType::DEVICE_GROUP_DEVICE_CREATE_INFO;
            let mut groups = chained::<vk::DeviceGroupDeviceCreateInfo>(info.p_next, kind);
            if is_wanted && groups.any(|group| (*group).physical_device_count > 1) {
                events::report_once!("the work of a Vulkan device that spans several GPUs has no GPU time");
            } else if is_wanted && !stubs::have_room() {
                events::report_once!(
                    "GPU times are missing, as the program has loaded its drivers at too many addresses"
                );
            } else if is_wanted {
                let mut gpu = instance.describe(physical);
                if let Some(Calibration { extension, function }) = gpu.calibration {
                    request.add_extension(extension, function);
                }
                gpu.has_host_reset = gpu.has_host_reset && request.add_host_reset(info);
                request.gpu = Some(gpu);
            }
            request
        }
    }

    unsafe fn add_extension(&mut self, extension: &'static CStr, function: &'static CStr) {
        // SAFETY: these are the program's names, and ours.
        if !unsafe { names_contain(self.extensions.as_ptr(), self.extensions.len() as u32, extension) } {
            self.extensions.push(extension.as_ptr());
            self.hidden_functions.push(function);
        }
    }

    /// A chain may state the feature only once, and the program's structs must not be written to. So if one of them turns
    /// the feature off, it stays off. Returns whether it is on.
    unsafe fn add_host_reset(&mut self, info: &vk::DeviceCreateInfo) -> bool {
        type Single = vk::PhysicalDeviceHostQueryResetFeatures<'static>;
        type Core = vk::PhysicalDeviceVulkan12Features<'static>;
        // SAFETY: the caller vouches for the chain.
        unsafe {
            let single = chained::<Single>(info.p_next, Single::STRUCTURE_TYPE).map(|own| (*own).host_query_reset);
            let core = chained::<Core>(info.p_next, Core::STRUCTURE_TYPE).map(|own| (*own).host_query_reset);
            match single.chain(core).next() {
                Some(vk::FALSE) => return false,
                Some(_) => {}
                None => {
                    let feature = Single { p_next: info.p_next.cast_mut(), ..Single::default() };
                    self.added_feature = Some(feature.host_query_reset(true));
                }
            }
            self.add_extension(ash::ext::host_query_reset::NAME, HOST_RESET);
        }
        true
    }

    /// The program's `info` with our additions.
    pub fn applied_to<'a>(&'a self, info: &vk::DeviceCreateInfo<'a>) -> vk::DeviceCreateInfo<'a> {
        let p_next = self.added_feature.as_ref().map_or(info.p_next, |feature| std::ptr::from_ref(feature).cast());
        vk::DeviceCreateInfo { p_next, ..info.enabled_extension_names(&self.extensions) }
    }
}

impl Device {
    /// # Safety
    /// The device must just have been made from `request`, by the layer that `lookup` belongs to.
    pub unsafe fn new(handle: vk::Device, lookup: vk::PFN_vkGetDeviceProcAddr, request: DeviceRequest) -> Self {
        // SAFETY: the caller vouches for both.
        let next = unsafe {
            ash::Device::load_with(|name| lookup(handle, name.as_ptr()).map_or(0, |at| at as usize) as _, handle)
        };
        let destroy = next.fp_v1_0().destroy_device;
        // SAFETY: as above, and the request has enabled the extensions that `gpu` names.
        let timed = request.gpu.map(|gpu| unsafe { TimedDevice::new(next, lookup, gpu) });
        let timer = timed.map(|device| Arc::new(DeviceTimer::new(device)));
        Self { lookup, destroy, timer, hidden_functions: request.hidden_functions }
    }

    pub fn hides(&self, function: &CStr) -> bool {
        self.hidden_functions.contains(&function)
    }
}
