//! A device, and the one change that we make to its creation.

use std::ffi::{CStr, c_char};
use std::sync::Arc;

use ash::vk;
use gpuscope_wire::GpuWorkload;

use super::instance::{Gpu, Instance};
use super::timed_device::TimedDevice;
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
    hidden_function: Option<&'static CStr>,
}

/// What a device is created with: the program's extensions, and the one that reads the GPU's clock.
pub struct DeviceRequest {
    pub extensions: Vec<*const c_char>,
    /// It is `None` if the device's work is not to be timed.
    gpu: Option<Gpu>,
    /// The function of the extension that we have added. The program must not find it.
    hidden_function: Option<&'static CStr>,
}

impl DeviceRequest {
    /// # Safety
    /// The arguments must be those of a call of `vkCreateDevice`.
    pub unsafe fn new(instance: &Instance, physical: vk::PhysicalDevice, info: &vk::DeviceCreateInfo) -> Self {
        let (names, count) = (info.pp_enabled_extension_names, info.enabled_extension_count);
        // SAFETY: the caller vouches for the arguments.
        unsafe {
            let mut request = Self { extensions: array(names, count).to_vec(), gpu: None, hidden_function: None };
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
                let gpu = request.gpu.insert(instance.describe(physical));
                if let Some(added) = gpu.calibration.filter(|wanted| !names_contain(names, count, wanted.extension)) {
                    request.extensions.push(added.extension.as_ptr());
                    request.hidden_function = Some(added.function);
                }
            }
            request
        }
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
        Self {
            lookup,
            destroy: next.fp_v1_0().destroy_device,
            // SAFETY: as above, and the request has enabled the GPU's extension for calibration.
            timer: request.gpu.map(|gpu| Arc::new(DeviceTimer::new(unsafe { TimedDevice::new(next, lookup, gpu) }))),
            hidden_function: request.hidden_function,
        }
    }

    pub fn hides(&self, function: &CStr) -> bool {
        self.hidden_function == Some(function)
    }
}
