//! Sends the launcher the properties of the GPUs that this process can see.

use gpuscope_cuda::{Driver, Result, sys};
use gpuscope_wire::records::{Device, DeviceAttribute};

use crate::connection::Connection;

pub fn describe(connection: &Connection, driver: &Driver) -> Result<()> {
    let count = driver.device_count()?;
    for ordinal in 0..count {
        for (_, attribute) in sys::device_attributes() {
            if let Ok(value) = driver.device_attribute(ordinal, attribute) {
                connection.send(&DeviceAttribute { ordinal, attribute, value }, b"");
            }
        }
        let device =
            Device { ordinal, count, uuid: driver.device_uuid(ordinal)?, memory: driver.device_memory(ordinal)? };
        let text = format!("{}\n{}", driver.device_name(ordinal)?, driver.device_bus_location(ordinal)?);
        connection.send(&device, text.as_bytes());
    }
    Ok(())
}
