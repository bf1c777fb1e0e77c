//! Enforces limits of time, memory and nesting depth on the rules that users write.
//!
//! Rhai counts steps and the sizes of single values. That leaves out steps that take long, many values that are each
//! small enough, what closures capture, and values so deep that copying or dropping them overflows the stack.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rhai::{Array, Dynamic, Engine, EvalAltResult, FnPtr, ImmutableString, Map, OptimizationLevel, Position};
use rustc_hash::FxHashMap;

use super::script::{self, MAX_STRING_BYTES};

const MAX_TIME: Duration = Duration::from_secs(2);
const MAX_MEMORY_BYTES: u64 = 64 << 20;
/// The deepest allowed nesting of lists, maps and closures.
const MAX_DEPTH: usize = 32;
/// The largest allowed size of one value, with all that it holds or captures.
const MAX_VALUE_BYTES: usize = 1 << 20;
/// The interval between measurements of memory. Nearly every rule ends before the first one.
const MEASURING_INTERVAL: Duration = Duration::from_millis(2);
/// Values grow only through variables, which are checked at each use. These keywords would bypass that check.
const DISABLED_KEYWORDS: [&str; 2] = ["this", "curry"];

/// A Rhai engine that terminates a script when it exceeds a limit.
pub(super) struct LimitedEngine {
    pub engine: Engine,
    usage: Rc<RefCell<ScriptUsage>>,
}

/// The resources that the running script has used.
struct ScriptUsage {
    started: Instant,
    /// The time from the start at which memory is measured next.
    next_measurement: Duration,
    /// The memory of the process at the first measurement.
    baseline_memory: Option<u64>,
    /// The variables that closures have captured, by their addresses.
    captured: FxHashMap<*const Dynamic, Dynamic>,
    /// The message of the limit that was exceeded. It is kept because some built-in functions ignore errors in
    /// closures.
    exceeded: Option<String>,
}

impl LimitedEngine {
    pub fn new() -> Self {
        let mut engine = script::engine();
        let usage = Rc::new(RefCell::new(ScriptUsage::new()));
        // The optimizer would work out constants while it compiles, where no limit holds.
        engine.set_optimization_level(OptimizationLevel::None);
        for word in DISABLED_KEYWORDS {
            engine.disable_symbol(word);
        }
        // Rhai's own `replace` functions can make a string of 256 MiB in one step.
        engine
            .register_fn("replace", replace)
            .register_fn("replace", |text: &mut ImmutableString, old: char, new: &str| {
                replace(text, &old.to_string(), new)
            });

        let step_usage = usage.clone();
        engine.on_progress(move |_| step_usage.borrow_mut().check_step().map(Dynamic::from));
        let variable_usage = usage.clone();
        #[expect(deprecated, reason = "Rhai marks this function as volatile, and does not mean to remove it")]
        engine.on_var(move |name, _, context| {
            let mut usage = variable_usage.borrow_mut();
            match context.scope().get(name).and_then(|value| usage.check_variable(name, value)) {
                Some(message) => Err(EvalAltResult::ErrorTerminated(message.into(), Position::NONE).into()),
                None => Ok(None),
            }
        });
        Self { engine, usage }
    }

    /// Runs one script, with the limits counted from now.
    pub fn run<T>(&self, script: impl FnOnce(&Engine) -> T) -> T {
        self.usage.replace(ScriptUsage::new());
        let result = script(&self.engine);
        // Closures can capture each other in a cycle, or in a chain that is too long to drop by recursion.
        let mut captured = self.usage.replace(ScriptUsage::new()).captured;
        for variable in captured.values_mut() {
            if let Some(mut value) = variable.write_lock::<Dynamic>() {
                *value = Dynamic::UNIT;
            }
        }
        result
    }
}

impl ScriptUsage {
    fn new() -> Self {
        Self {
            started: Instant::now(),
            next_measurement: MEASURING_INTERVAL,
            baseline_memory: None,
            captured: FxHashMap::default(),
            exceeded: None,
        }
    }

    /// Checks time and memory, and returns the message of the limit that has been exceeded, if any.
    fn check_step(&mut self) -> Option<String> {
        let elapsed = self.started.elapsed();
        if elapsed >= self.next_measurement && self.exceeded.is_none() {
            self.next_measurement = elapsed + MEASURING_INTERVAL;
            let memory = gpuscope_memory::used();
            if memory > *self.baseline_memory.get_or_insert(memory) + MAX_MEMORY_BYTES {
                self.exceeded = Some(format!("the rule took more than {} MiB of memory", MAX_MEMORY_BYTES >> 20));
            } else if elapsed > MAX_TIME {
                self.exceeded = Some(format!("the rule took more than {} seconds", MAX_TIME.as_secs()));
            }
        }
        self.exceeded.clone()
    }

    /// Checks the size and depth of a variable, and returns the message of the limit that has been exceeded, if any.
    fn check_variable(&mut self, name: &str, value: &Dynamic) -> Option<String> {
        if let Err(problem) = self.measure(value, 0, &mut 0) {
            self.exceeded.get_or_insert(format!("`{name}` {problem}"));
        }
        self.exceeded.clone()
    }

    /// Adds the size of a value to `bytes`, and notes the captured variables in it.
    fn measure(&mut self, value: &Dynamic, depth: usize, bytes: &mut usize) -> Result<(), String> {
        *bytes += size_of::<Dynamic>();
        if depth > MAX_DEPTH {
            return Err(format!("nests lists, maps or closures more than {MAX_DEPTH} deep"));
        } else if *bytes > MAX_VALUE_BYTES {
            return Err(format!("holds more than {} MiB", MAX_VALUE_BYTES >> 20));
        }
        if value.is_shared() {
            // A variable that is being changed is locked, and was measured when that began.
            let Some(inner) = value.read_lock::<Dynamic>() else { return Ok(()) };
            self.captured.entry(&raw const *inner).or_insert_with(|| value.clone());
            self.measure(&inner, depth, bytes)
        } else if value.is_int() || value.is_float() {
            Ok(())
        } else if let Some(items) = value.read_lock::<Array>() {
            items.iter().try_for_each(|item| self.measure(item, depth + 1, bytes))
        } else if let Some(map) = value.read_lock::<Map>() {
            *bytes += map.keys().map(|key| key.len()).sum::<usize>();
            map.values().try_for_each(|item| self.measure(item, depth + 1, bytes))
        } else if let Some(closure) = value.read_lock::<FnPtr>() {
            closure.iter_curry().try_for_each(|item| self.measure(item, depth + 1, bytes))
        } else {
            *bytes += value.read_lock::<ImmutableString>().map_or(0, |text| text.len());
            Ok(())
        }
    }
}

/// Returns the message for a syntax error at a disabled keyword, because Rhai's own message does not name it.
pub(super) fn disabled_keyword_at(script: &str, position: Position) -> Option<String> {
    let line = script.lines().nth(position.line()? - 1)?;
    let rest = line.chars().skip(position.position()? - 1);
    let word = String::from_iter(rest.take_while(|c| c.is_alphanumeric() || *c == '_'));
    DISABLED_KEYWORDS.contains(&word.as_str()).then(|| format!("a rule may not use `{word}`"))
}

fn replace(text: &mut ImmutableString, old: &str, new: &str) -> Result<(), Box<EvalAltResult>> {
    if text.matches(old).count() * new.len() > MAX_STRING_BYTES {
        return Err(EvalAltResult::ErrorDataTooLarge("Length of string".to_owned(), Position::NONE).into());
    }
    if !text.is_empty() {
        *text = text.replace(old, new).into();
    }
    Ok(())
}
