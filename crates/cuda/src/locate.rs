//! Searches for a CUPTI that suits this process, and for `nvdisasm`.

use std::path::{Path, PathBuf};

use crate::CudaVersion;

const SUPPORTED_MAJORS: [u32; 2] = [13, 12];
const WHEEL_FOLDERS: [&str; 2] = ["nvidia/cu13/lib", "nvidia/cuda_cupti/lib"];
const DISASSEMBLERS_IN_WHEELS: [&str; 3] =
    ["nvidia/cu13/bin/nvdisasm", "nvidia/cuda_nvdisasm/bin/nvdisasm", "triton/backends/nvidia/bin/nvdisasm"];
const TOOLKIT_FOLDERS: [&str; 5] =
    ["extras/CUPTI/lib64", "lib64", "lib", "targets/x86_64-linux/lib", "targets/sbsa-linux/lib"];
const SYSTEM_FOLDERS: [&str; 4] = ["/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/lib"];

/// The mapped files and environment of a process, from which the paths of CUPTI and `nvdisasm` are derived.
#[derive(Debug, Default)]
pub struct CuptiSearch {
    /// The files that it has mapped.
    mapped: Vec<PathBuf>,
    library_path: Vec<PathBuf>,
    /// Folders that may be the root of a CUDA toolkit, a conda environment or a Python one.
    prefixes: Vec<PathBuf>,
    system: Vec<PathBuf>,
}

impl CuptiSearch {
    /// Reads the environment, so call it on a thread where that is safe.
    pub fn for_this_process() -> Self {
        let list = |name| std::env::var_os(name).iter().flat_map(std::env::split_paths).collect::<Vec<_>>();
        let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
        let mut mapped: Vec<PathBuf> =
            String::from_utf8_lossy(&maps).lines().filter_map(|line| Some(line[line.find('/')?..].into())).collect();
        mapped.dedup();

        let mut prefixes: Vec<PathBuf> = ["VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"].map(list).concat();
        prefixes.extend(list("PATH").iter().filter_map(|folder| folder.parent().map(Path::to_owned)));
        prefixes.extend(list("HOME").iter().map(|home| home.join(".local")));
        prefixes.extend(["/usr/local", "/opt"].iter().flat_map(|root| children(Path::new(root), "cuda")));
        let system = SYSTEM_FOLDERS.map(PathBuf::from).to_vec();
        Self { mapped, library_path: list("LD_LIBRARY_PATH"), prefixes, system }
    }

    /// The files to try, best first. A CUPTI of a newer major release than the driver's cannot work.
    pub fn candidates(&self, driver: CudaVersion) -> Vec<PathBuf> {
        let majors = || SUPPORTED_MAJORS.into_iter().filter(|major| *major <= driver.major);
        let is_usable = |path: &&PathBuf| majors().any(|major| name_starts_with(path, &format!("libcupti.so.{major}")));
        // Toolkits map the file under a name with the year, as in `libcupti.so.2025.3.1`.
        let is_cupti = |path: &&PathBuf| is_usable(path) || name_starts_with(path, "libcupti.so.20");
        let mut found: Vec<PathBuf> = self.mapped.iter().filter(is_cupti).cloned().collect();
        for folders in self.folders_by_preference() {
            for major in majors() {
                found.extend(folders.iter().map(|folder| folder.join(format!("libcupti.so.{major}"))));
            }
        }
        existing(found)
    }

    /// The `nvdisasm` programs that exist: first those of toolkits, then those of wheels.
    pub fn disassemblers(&self) -> Vec<PathBuf> {
        let in_wheels = self.sites().flat_map(|site| DISASSEMBLERS_IN_WHEELS.map(|program| site.join(program)));
        existing(self.prefixes.iter().map(|prefix| prefix.join("bin/nvdisasm")).chain(in_wheels))
    }

    /// The folders that may hold Python packages.
    fn sites(&self) -> impl Iterator<Item = PathBuf> {
        let pythons = self.prefixes.iter().flat_map(|prefix| children(&prefix.join("lib"), "python3"));
        pythons.flat_map(|python| [python.join("site-packages"), python.join("dist-packages")])
    }

    /// The program's own wheels come first: it may load that very CUPTI later, and would get ours in its place.
    fn folders_by_preference(&self) -> [Vec<PathBuf>; 4] {
        let is_site = |folder: &&Path| folder.ends_with("site-packages") || folder.ends_with("dist-packages");
        let mut own_sites: Vec<&Path> = self.mapped.iter().filter_map(|file| file.ancestors().find(is_site)).collect();
        own_sites.dedup();

        let runtimes = self.mapped.iter().filter(|file| name_starts_with(file, "libcudart.so"));
        let own_toolkits = runtimes.flat_map(|runtime| runtime.ancestors().skip(2).take(3));
        let toolkits = own_toolkits.chain(self.prefixes.iter().map(PathBuf::as_path));
        [
            own_sites.iter().flat_map(|site| WHEEL_FOLDERS.map(|folder| site.join(folder))).collect(),
            self.library_path.iter().filter(|folder| !folder.as_os_str().is_empty()).cloned().collect(),
            toolkits
                .flat_map(|root| TOOLKIT_FOLDERS.map(|folder| root.join(folder)))
                .chain(self.system.clone())
                .collect(),
            self.sites().flat_map(|site| WHEEL_FOLDERS.map(|folder| site.join(folder))).collect(),
        ]
    }
}

/// The canonical paths of the files that exist, without duplicates.
fn existing(paths: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut distinct = Vec::new();
    for path in paths.into_iter().filter_map(|path| path.canonicalize().ok()) {
        if !distinct.contains(&path) {
            distinct.push(path);
        }
    }
    distinct
}

fn name_starts_with(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}

fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut children: Vec<PathBuf> =
        entries.map(|entry| entry.path()).filter(|path| name_starts_with(path, prefix)).collect();
    children.sort();
    children
}

#[cfg(test)]
mod tests {
    use super::*;

    fn touch(root: &Path, file: &str) -> PathBuf {
        let path = root.canonicalize().unwrap().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, "").unwrap();
        path
    }

    #[test]
    fn a_mapped_copy_beats_the_programs_wheel_which_beats_the_toolkit() {
        let root = tempfile::tempdir().unwrap();
        let mapped = touch(root.path(), "bundled/libcupti.so.12");
        let torch = touch(root.path(), "venv/lib/python3.12/site-packages/torch/lib/libtorch.so");
        let wheel = touch(root.path(), "venv/lib/python3.12/site-packages/nvidia/cuda_cupti/lib/libcupti.so.12");
        let toolkit = touch(root.path(), "cuda/extras/CUPTI/lib64/libcupti.so.13");
        let other_wheel = touch(root.path(), "other/lib/python3.9/site-packages/nvidia/cu13/lib/libcupti.so.13");
        let prefixes = vec![root.path().join("other"), root.path().join("cuda")];
        let search = CuptiSearch { mapped: vec![torch, mapped.clone()], prefixes, ..Default::default() };

        let for_driver = |major| search.candidates(CudaVersion { major, minor: 0 });
        assert_eq!(for_driver(13), [mapped.clone(), wheel.clone(), toolkit, other_wheel]);
        assert_eq!(for_driver(12), [mapped, wheel]);
        assert!(for_driver(11).is_empty());
    }
}
