//! The number by which a report knows each GPU, whichever ordinals the processes know it by.

use std::sync::{Arc, LazyLock, Mutex, Once};

use nvml_wrapper::Nvml;
use rustc_hash::FxHashMap;

use crate::convert::uuid_text;
use crate::counters::lock;
use crate::nvml;

/// The machine's GPUs as `nvidia-smi` lists them. It is empty without NVML.
static INVENTORY: LazyLock<Vec<Listed>> = LazyLock::new(|| nvml::ask(list_gpus).unwrap_or_default());

fn list_gpus(nvml: &Nvml) -> Option<Vec<Listed>> {
    let listed = |index| {
        let device = nvml.device_by_index(index).ok();
        let bus = device.as_ref().and_then(|device| bus_address(&device.pci_info().ok()?.bus_id));
        Listed { uuid: device.and_then(|device| device.uuid().ok()), bus }
    };
    Some((0..nvml.device_count().ok()?).map(listed).collect())
}

struct Listed {
    uuid: Option<String>,
    bus: Option<Vec<u32>>,
}

/// The numbers in a PCI address, which CUDA and NVML write with different widths.
fn bus_address(text: &str) -> Option<Vec<u32>> {
    text.split([':', '.']).map(|part| u32::from_str_radix(part, 16).ok()).collect()
}

/// Asks NVML on another thread, as that can take a second on a machine with many GPUs.
pub fn prefetch() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| _ = std::thread::Builder::new().name("nvml".into()).spawn(|| _ = LazyLock::force(&INVENTORY)));
}

/// The number that a process with this `CUDA_VISIBLE_DEVICES` gives the GPU behind an ordinal, if it names it by one.
pub fn stated_number(visible: Option<&str>, ordinal: u32) -> Option<u32> {
    let Some(visible) = visible else { return Some(ordinal) };
    // CUDA ignores what follows the digits, and all from the first invalid entry on.
    let entry = visible.split(',').nth(ordinal as usize)?.trim_start().trim_start_matches('+');
    entry.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
}

/// One number for each UUID, shared by the timeline, the GPU metrics and the counters.
#[derive(Clone, Default)]
pub struct GpuNumbers(Arc<Mutex<FxHashMap<[u8; 16], u32>>>);

impl GpuNumbers {
    /// A GPU gets its number in `nvidia-smi`, or the stated one if NVML does not know it. A MIG instance gets that of
    /// its GPU. Where that number is taken, it gets the first free one that `nvidia-smi` does not use.
    pub fn of(&self, uuid: [u8; 16], bus_location: Option<&str>, stated: Option<u32>) -> u32 {
        let mut numbers = lock(&self.0);
        if let Some(number) = numbers.get(&uuid) {
            return *number;
        }
        let (name, bus) = (Some(format!("GPU-{}", uuid_text(uuid))), bus_location.and_then(bus_address));
        let by_bus = || INVENTORY.iter().position(|gpu| bus.is_some() && gpu.bus == bus);
        let listed = INVENTORY.iter().position(|gpu| gpu.uuid == name).or_else(by_bus);
        let mut candidates = listed.map(|index| index as u32).or(stated).into_iter().chain(INVENTORY.len() as u32..);
        let number = candidates.find(|number| !numbers.values().any(|taken| taken == number)).unwrap_or_default();
        numbers.insert(uuid, number);
        number
    }
}
