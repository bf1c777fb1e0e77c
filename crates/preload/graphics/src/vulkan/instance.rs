//! An instance, and what it says about its GPUs.

use std::ffi::CStr;
use std::mem::transmute;

use ash::vk;

use super::{Registry, names_contain};

pub static INSTANCES: Registry<Instance> = Registry::new();

/// An instance of the program, with the functions of the next layer.
pub struct Instance {
    pub handle: vk::Instance,
    pub lookup: vk::PFN_vkGetInstanceProcAddr,
    pub next: ash::InstanceFnV1_0,
    version: u32,
    has_properties2_extension: bool,
}

/// The facts about a GPU that timing needs.
pub struct Gpu {
    pub properties: vk::PhysicalDeviceProperties,
    pub uuid: [u8; 16],
    pub families: Vec<vk::QueueFamilyProperties>,
    /// The extension that reads the GPU's clock, if the instance may enable it.
    pub calibration: Option<Calibration>,
    /// Whether the device may enable the extension and the feature with which the host resets queries.
    pub has_host_reset: bool,
}

/// An extension that reads the GPU's clock, and its function.
#[derive(Clone, Copy)]
pub struct Calibration {
    pub extension: &'static CStr,
    pub function: &'static CStr,
}

const CALIBRATIONS: [Calibration; 2] = [
    Calibration { extension: ash::ext::calibrated_timestamps::NAME, function: c"vkGetCalibratedTimestampsEXT" },
    Calibration { extension: ash::khr::calibrated_timestamps::NAME, function: c"vkGetCalibratedTimestampsKHR" },
];

impl Instance {
    /// # Safety
    /// The instance must just have been made from `info`, by the layer that `lookup` belongs to.
    pub unsafe fn new(
        handle: vk::Instance,
        lookup: vk::PFN_vkGetInstanceProcAddr,
        info: &vk::InstanceCreateInfo,
    ) -> Self {
        let extension = ash::khr::get_physical_device_properties2::NAME;
        // SAFETY: the caller vouches for all of them.
        unsafe {
            Self {
                handle,
                lookup,
                next: ash::InstanceFnV1_0::load(|name| lookup(handle, name.as_ptr()).map_or(0, |at| at as usize) as _),
                version: info.p_application_info.as_ref().map_or(0, |application| application.api_version),
                has_properties2_extension: names_contain(
                    info.pp_enabled_extension_names,
                    info.enabled_extension_count,
                    extension,
                ),
            }
        }
    }

    /// # Safety
    /// `physical` must belong to this instance.
    pub unsafe fn describe(&self, physical: vk::PhysicalDevice) -> Gpu {
        let mut properties = vk::PhysicalDeviceProperties::default();
        let null = std::ptr::null();
        // SAFETY: the caller vouches for the handle, and each array has the length that its count says.
        unsafe {
            (self.next.get_physical_device_properties)(physical, &mut properties);
            let families =
                listed(|count, all| (self.next.get_physical_device_queue_family_properties)(physical, count, all));
            let mut gpu = Gpu {
                properties,
                uuid: properties.pipeline_cache_uuid,
                families,
                calibration: None,
                has_host_reset: false,
            };

            let name = match self.version.min(properties.api_version) {
                vk::API_VERSION_1_1.. => c"vkGetPhysicalDeviceProperties2",
                _ if self.has_properties2_extension => c"vkGetPhysicalDeviceProperties2KHR",
                _ => return gpu,
            };
            if let Some(read) = (self.lookup)(self.handle, name.as_ptr()) {
                let read = transmute::<unsafe extern "system" fn(), vk::PFN_vkGetPhysicalDeviceProperties2>(read);
                let mut ids = vk::PhysicalDeviceIDProperties::default();
                read(physical, &mut vk::PhysicalDeviceProperties2::default().push_next(&mut ids));
                gpu.uuid = if ids.device_uuid == [0; 16] { gpu.uuid } else { ids.device_uuid };
            }
            let extensions: Vec<vk::ExtensionProperties> =
                listed(|count, all| _ = (self.next.enumerate_device_extension_properties)(physical, null, count, all));
            let has = |wanted| extensions.iter().any(|own| own.extension_name_as_c_str() == Ok(wanted));
            gpu.calibration = CALIBRATIONS.into_iter().find(|wanted| has(wanted.extension));
            gpu.has_host_reset = has(ash::ext::host_query_reset::NAME);
            gpu
        }
    }
}

/// Calls a function that lists things, once for their number and once for themselves.
fn listed<T: Clone + Default>(list: impl Fn(*mut u32, *mut T)) -> Vec<T> {
    let mut count = 0;
    list(&mut count, std::ptr::null_mut());
    let mut all = vec![T::default(); count as usize];
    list(&mut count, all.as_mut_ptr());
    all.truncate(count as usize);
    all
}
