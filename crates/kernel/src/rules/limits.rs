//! The limits of time, memory and depth for the rules that users write.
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
/// Lists, maps and closures may be this deep inside each other.
const MAX_DEPTH: usize = 32;
/// The size of one value with all that it holds or captures.
const MAX_VALUE_BYTES: usize = 1 << 20;
/// Memory is measured this often. Nearly every rule has ended before the first time.
const MEASURING_INTERVAL: Duration = Duration::from_millis(2);
/// Values grow only through variables, which are checked at each use. These words would get around that.
const DISABLED_WORDS: [&str; 2] = ["this", "curry"];

/// An engine that stops a script at the limits.
pub(super) struct LimitedEngine {
    pub engine: Engine,
    usage: Rc<RefCell<Usage>>,
}

/// What the running script has used.
struct Usage {
    started: Instant,
    /// The time from the start at which memory is measured next.
    next_measurement: Duration,
    /// The memory of the process at the first measurement.
    first_memory: Option<u64>,
    /// The variables that closures have captured, by their addresses.
    captured: FxHashMap<*const Dynamic, Dynamic>,
    /// The limit that was passed. Some built-in functions ignore an error in a closure, so it is kept.
    exceeded: Option<String>,
}

impl LimitedEngine {
    pub fn new() -> Self {
        let (mut engine, usage) = (script::engine(), Rc::new(RefCell::new(Usage::new())));
        // The optimizer would work out constants while it compiles, where no limit holds.
        engine.set_optimization_level(OptimizationLevel::None);
        for word in DISABLED_WORDS {
            engine.disable_symbol(word);
        }
        // The standard ones can make a string of 256 MiB in one step.
        engine
            .register_fn("replace", replace)
            .register_fn("replace", |text: &mut ImmutableString, old: char, new: &str| {
                replace(text, &old.to_string(), new)
            });

        let of_steps = usage.clone();
        engine.on_progress(move |_| of_steps.borrow_mut().check_step().map(Dynamic::from));
        let of_variables = usage.clone();
        #[expect(deprecated, reason = "Rhai marks this function as volatile, and does not mean to remove it")]
        engine.on_var(move |name, _, context| {
            let mut usage = of_variables.borrow_mut();
            match context.scope().get(name).and_then(|value| usage.check_variable(name, value)) {
                Some(message) => Err(EvalAltResult::ErrorTerminated(message.into(), Position::NONE).into()),
                None => Ok(None),
            }
        });
        Self { engine, usage }
    }

    /// Runs one script, with the limits counted from now.
    pub fn run<T>(&self, script: impl FnOnce(&Engine) -> T) -> T {
        self.usage.replace(Usage::new());
        let result = script(&self.engine);
        // Closures can capture each other in a cycle, or in a chain that is too long to drop by recursion.
        let mut captured = self.usage.replace(Usage::new()).captured;
        for variable in captured.values_mut() {
            if let Some(mut value) = variable.write_lock::<Dynamic>() {
                *value = Dynamic::UNIT;
            }
        }
        result
    }
}

impl Usage {
    fn new() -> Self {
        Self {
            started: Instant::now(),
            next_measurement: MEASURING_INTERVAL,
            first_memory: None,
            captured: FxHashMap::default(),
            exceeded: None,
        }
    }

    /// Returns the message of the limit that has been passed, if any.
    fn check_step(&mut self) -> Option<String> {
        let elapsed = self.started.elapsed();
        if elapsed >= self.next_measurement && self.exceeded.is_none() {
            self.next_measurement = elapsed + MEASURING_INTERVAL;
            let memory = gpuscope_memory::used();
            if memory > *self.first_memory.get_or_insert(memory) + MAX_MEMORY_BYTES {
                self.exceeded = Some(format!("the rule took more than {} MiB of memory", MAX_MEMORY_BYTES >> 20));
            } else if elapsed > MAX_TIME {
                self.exceeded = Some(format!("the rule took more than {} seconds", MAX_TIME.as_secs()));
            }
        }
        self.exceeded.clone()
    }

    /// The same for the limits on the value of a variable.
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

/// The message for a syntax error at a disabled word, which Rhai does not name.
pub(super) fn disabled_word_at(script: &str, position: Position) -> Option<String> {
    let line = script.lines().nth(position.line()? - 1)?;
    let rest = line.chars().skip(position.position()? - 1);
    let word = String::from_iter(rest.take_while(|c| c.is_alphanumeric() || *c == '_'));
    DISABLED_WORDS.contains(&word.as_str()).then(|| format!("a rule may not use `{word}`"))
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
