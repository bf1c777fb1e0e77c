//! The manifest through which Vulkan's loader finds our layer.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::embedded::{PRELOAD_GRAPHICS, write_unless_equal};

/// The folder, within a data folder, of the layers that every instance gets. Those are nearest to the program.
pub const IMPLICIT_LAYERS: &str = "vulkan/implicit_layer.d";
/// What an empty `XDG_DATA_DIRS` stands for.
pub const DEFAULT_DATA_FOLDERS: &str = "/usr/local/share:/usr/share";

/// Writes the manifest beside the unpacked library, and returns a data folder that holds nothing else.
pub fn write_manifest(library: &Path) -> io::Result<PathBuf> {
    let data = library.with_extension("data");
    let folder = data.join(IMPLICIT_LAYERS);
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let manifest = format!(
        r#"{{
  "file_format_version": "1.1.0",
  "layer": {{
    "name": "VK_LAYER_GPUSCOPE_trace",
    "description": "gpuscope",
    "type": "GLOBAL",
    "library_path": "../../../{}",
    "api_version": "1.4.0",
    "implementation_version": "1",
    "functions": {{ "vkNegotiateLoaderLayerInterfaceVersion": "gpuscope_negotiate_layer" }},
    "disable_environment": {{ "GPUSCOPE_NO_VULKAN_LAYER": "1" }}
  }}
}}
"#,
        PRELOAD_GRAPHICS.file_name
    );
    write_unless_equal(&folder.join("gpuscope.json"), manifest.as_bytes())?;
    Ok(data)
}
