//! Sends the launcher the properties of the GPUs that this process can see.

use gpuscope_cuda::{Driver, Result, sys};
use gpuscope_wire::records::{Device, DeviceAttribute};

use crate::connection::Connection;

/// The records that describe one GPU.
struct DeviceRecords {
    attributes: Vec<DeviceAttribute>,
    device: Device,
    name_and_location: String,
}

/// Describes the GPUs, unless this process has done so. It does nothing while the driver cannot count them.
pub fn describe_once(connection: &Connection, driver: &Driver) {
    if connection.devices_described.is_completed() {
        return;
    }
    let Ok(count) = driver.device_count() else { return };
    // The driver is asked first, as its calls can wait for the launch lock, whose holder may be waiting here.
    let devices = Vec::from_iter((0..count).filter_map(|ordinal| query(driver, ordinal, count).ok()));
    connection.devices_described.call_once(|| {
        for DeviceRecords { attributes, device, name_and_location } in &devices {
            attributes.iter().for_each(|attribute| _ = connection.send(attribute, b""));
            connection.send(device, name_and_location.as_bytes());
        }
    });
}

fn query(driver: &Driver, ordinal: u32, count: u32) -> Result<DeviceRecords> {
    let attributes = sys::device_attributes().filter_map(|(_, attribute)| {
        Some(DeviceAttribute { ordinal, attribute, value: driver.device_attribute(ordinal, attribute).ok()? })
    });
    Ok(DeviceRecords {
        attributes: attributes.collect(),
        device: Device { ordinal, count, uuid: driver.device_uuid(ordinal)?, memory: driver.device_memory(ordinal)? },
        name_and_location: format!("{}\n{}", driver.device_name(ordinal)?, driver.device_bus_location(ordinal)?),
    })
}
