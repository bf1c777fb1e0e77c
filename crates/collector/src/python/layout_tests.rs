//! Reads a known program through the struct layouts of each Python version, with that Python loaded into the test.

use std::ffi::{CString, c_char, c_int};
use std::process::Command;
use std::sync::Mutex;

use gpuscope_wire::stacks::Frame;

use super::{Gil, Interpreter, LiveFrame, Object, symbol};
use crate::locking::lock;

/// A process can load only one Python, so the test runs itself for each, with this variable naming the library.
const LIBRARY_VARIABLE: &str = "GPUSCOPE_TEST_LIBPYTHON";

/// The program calls `PROBE` through ctypes, which releases the GIL as a launch of PyTorch does.
const PROGRAM: &str = r#"import ctypes
class Module:
    def __call__(self, *args, scale=2.5):
        return (lambda: self.förward(args))()
class Linear(Module):
    def förward(self, pair):
        total = 1 << 40
        for _ in 步骤𠀀(): pass
def 步骤𠀀():
    yield ctypes.CFUNCTYPE(None)(PROBE)()
layer = Linear()
layer.sizes = {"rows": [3, -4]}
for _ in range(100): layer(7, True, 0.5, "tëxt", 1 << 70)
"#;

static SEEN: Mutex<Vec<Vec<String>>> = Mutex::new(Vec::new());

fn show(object: Object) -> String {
    let number = object.number().map(|number| format!("{number:?}"));
    number.or(object.text().map(String::from)).unwrap_or_else(|| object.class_name().into_owned())
}

fn read_without_gil(frames: &[LiveFrame]) -> Option<Vec<String>> {
    let place = |frame: &LiveFrame| match frame.describe() {
        Frame::Python { function, file, line } => format!("{file}:{line} {function}"),
        other => format!("{other:?}"),
    };
    let layer = frames.get(1)?.first_argument()?;
    Some(vec![
        Vec::from_iter(frames.iter().map(place)).join(", "),
        format!("{} {} {}", show(layer), layer.inherits(c"Module"), layer.inherits(c"dict")),
        // The lambda keeps `self` and `args` of its caller in cells.
        show(frames.get(3)?.first_argument()?.without_cell()?),
        Vec::from_iter(frames[3].variable_arguments()?.tuple_items().map(show)).join(" "),
        format!("{} {}", frames[0].first_argument().is_some(), frames[1].variable_arguments().is_some()),
    ])
}

fn read_with_gil<'p>(gil: Gil<'p>, frames: &[LiveFrame<'p>]) -> Option<String> {
    let layer = frames[1].first_argument()?;
    let rows = gil.item(gil.field(layer, "sizes")?.get(), "rows")?;
    let mut found = vec![show(frames[1].variable(gil, "total")?), show(frames[3].variable(gil, "scale")?)];
    found.extend(gil.values(rows.get()).iter().map(|row| show(row.get())));
    found.extend([show(gil.method(layer, c"__call__")?.get()), show(gil.module("ctypes")?.get())]);
    Some(found.join(" "))
}

extern "C" fn probe() {
    let python = Interpreter::current().unwrap();
    let frames = Vec::from_iter(python.live_frames());
    let mut seen = read_without_gil(&frames).unwrap_or_default();
    // On a busy machine the thread that takes the GIL may not start in time.
    seen.extend((0..100).find_map(|_| python.with_gil(|gil| Some(read_with_gil(gil, &frames)))).flatten());
    lock(&SEEN).push(seen);
}

fn check(library: String) {
    let library = CString::new(library).unwrap();
    let program = CString::new(PROGRAM.replace("PROBE", &(probe as *const () as usize).to_string())).unwrap();
    // SAFETY: the library is a CPython, whose functions have these types.
    unsafe {
        assert!(!libc::dlopen(library.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL).is_null(), "{library:?}");
        symbol::<unsafe extern "C" fn()>(c"Py_Initialize").unwrap()();
        let run = symbol::<unsafe extern "C" fn(*const c_char) -> c_int>(c"PyRun_SimpleString").unwrap();
        assert_eq!(run(program.as_ptr()), 0);
    }
    let expected = [
        "<string>:10 步骤𠀀, <string>:8 förward, <string>:4 <lambda>, <string>:4 __call__, <string>:13 <module>",
        "Linear true false",
        "Linear",
        "Int(7) Bool(true) Float(0.5) tëxt int",
        "false false",
        "Int(1099511627776) Float(2.5) Int(3) Int(-4) function module",
    ];
    // Python specializes the bytecode of a loop after some rounds, so every round is checked.
    let seen = lock(&SEEN);
    assert_eq!(seen.len(), 100);
    seen.iter().for_each(|round| assert_eq!(round, &expected));
}

#[test]
fn frames_and_objects_are_read_right_in_each_version() {
    if let Ok(library) = std::env::var(LIBRARY_VARIABLE) {
        return check(library);
    } else if std::env::var_os("GPUSCOPE_PYTHONS").is_none() {
        return eprintln!("SKIPPED: the layouts of CPython. They need GPUSCOPE_PYTHONS, from scripts/install-pythons.");
    }
    for python in gpuscope_fixtures::python_versions() {
        let query = "import sys; print(sys.base_prefix); print('lib/libpython%d.%d.so.1.0' % sys.version_info[:2])";
        let answer = String::from_utf8(Command::new(&python).args(["-c", query]).output().unwrap().stdout).unwrap();
        let (home, library) = answer.trim().split_once('\n').unwrap();
        let mut itself = Command::new(std::env::current_exe().unwrap());
        itself.args(["frames_and_objects_are_read_right_in_each_version", "--nocapture"]).env("PYTHONHOME", home);
        let output = itself.env(LIBRARY_VARIABLE, format!("{home}/{library}")).output().unwrap();
        let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success() && printed.contains("1 passed"), "{python}: {printed}");
    }
}
