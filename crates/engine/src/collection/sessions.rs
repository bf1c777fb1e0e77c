//! Finds and controls this user's runs from another process.

use std::io;
use std::path::Path;

use gpuscope_record::{ControlReply, ControlRequest, Destination, TriggeredCapture, list_sessions, send_request};

/// Returns the session name and the state of each of this user's runs that answers.
pub fn running_sessions() -> io::Result<Vec<(String, ControlReply)>> {
    let describe = |name: String| send_request(&name, &ControlRequest::Describe).ok().map(|reply| (name, reply));
    Ok(list_sessions()?.into_iter().filter_map(describe).collect())
}

/// Returns the request that starts a recording, with the report's name resolved against this process's working folder.
pub fn start_request(mut destination: Destination, triggered: Option<TriggeredCapture>) -> io::Result<ControlRequest> {
    // A % in the folder's name must not be taken for a pattern.
    let folder = std::env::current_dir()?.into_os_string();
    let folder = folder.to_str().map_or(folder.clone(), |text| text.replace('%', "%%").into());
    destination.name = Path::new(&folder).join(&destination.name).into();
    Ok(ControlRequest::Start { destination, triggered })
}
