//! The driver functions that begin and end a stream's capture, during which its work is recorded and does not run.

/// One end of a capture, whether it is into a new graph, an existing one or a command list of a graphics API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CaptureCall {
    Begin,
    End,
}

impl CaptureCall {
    /// Classifies a function by its name without `cu`.
    pub fn named(name: &str) -> Option<Self> {
        match name.strip_prefix("Stream")? {
            rest if rest.starts_with("BeginCapture") || rest.starts_with("BeginRecapture") => Some(Self::Begin),
            rest => rest.starts_with("EndCapture").then_some(Self::End),
        }
    }
}
