//! Which items of two reports are the same thing.

use std::hash::Hash;
use std::str::FromStr;

use gpuscope_kernel::Unknown;
use gpuscope_select::Pattern;
use rustc_hash::FxHashMap;

use super::{Item, Kind, pool};

/// `BEFORE=AFTER`: two kernels that the user calls the same.
#[derive(Clone, Debug)]
pub struct Pair([Pattern; 2]);

impl FromStr for Pair {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (before, after) = text.split_once('=').ok_or("write it as BEFORE=AFTER")?;
        let parse = |name: &str| name.parse().map_err(|cause: gpuscope_select::Error| cause.to_string());
        Ok(Self([parse(before)?, parse(after)?]))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the {} report has no kernel {unknown}", ["first", "second"][*side])]
pub struct Unpaired {
    side: usize,
    unknown: Unknown,
}

/// Without its return type and parameters, as in `transpose<0>`.
fn bare(name: &str) -> &str {
    let mut depth = 0;
    let opening = name.rfind(|c| {
        depth += i32::from(c == ')') - i32::from(c == '(');
        depth <= 0
    });
    name[..opening.filter(|_| name.ends_with(')')).unwrap_or(name.len())].trim_start_matches("void ")
}

/// What is left of a name without all that demanglers spell in their own ways.
fn essence(name: &str) -> Vec<&str> {
    const NOISE: [&str; 6] = ["", "const", "unnamed", "anonymous", "namespace", "instance"];
    let words = bare(name).split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !NOISE.contains(word));
    let plain = words.map(|word| match word {
        "true" => "1",
        "false" => "0",
        number if number.starts_with(|c: char| c.is_ascii_digit()) => number.trim_end_matches(['u', 'l']),
        word => word,
    });
    plain.collect()
}

/// Whether two demanglers may have made these names of one symbol.
pub(crate) fn is_same_kernel(a: &str, b: &str) -> bool {
    essence(&gpuscope_cubin::simplify(a)) == essence(&gpuscope_cubin::simplify(b))
}

pub(super) struct Matcher {
    left: [Vec<Item>; 2],
    pub matched: Vec<[Item; 2]>,
}

impl Matcher {
    pub fn new(items: [Vec<Item>; 2]) -> Self {
        Self { left: items, matched: Vec::new() }
    }

    /// All shapes of each are taken together. A kernel that both reports have is also compared with itself.
    pub fn pair(&mut self, Pair(patterns): &Pair) -> Result<(), Unpaired> {
        let is_named = |item: &Item, side: usize| {
            let mut names =
                [&item.short_name, &item.name, bare(&item.name)].into_iter().chain(item.mangled_name.as_deref());
            item.kind == Kind::Kernel && names.any(|name| patterns[side].matches(name))
        };
        let find = |side: usize| {
            let items = &self.left[side];
            let pooled = items.iter().filter(|item| is_named(item, side)).cloned().reduce(Item::pooled);
            let unknown = || Unknown::among(&patterns[side].to_string(), items.iter().map(|item| bare(&item.name)));
            pooled.ok_or_else(|| Unpaired { side, unknown: unknown() })
        };
        self.matched.push([find(0)?, find(1)?]);
        let is_in_both =
            |side: usize| self.left[1 - side].iter().any(|item| is_named(item, side) && !is_named(item, 1 - side));
        for (side, stays) in [0, 1].map(is_in_both).into_iter().enumerate() {
            self.left[side].retain(|item| stays || !is_named(item, side));
        }
        Ok(())
    }

    /// From the surest match to the loosest. Returns those that have no partner, with the shapes of each together.
    pub fn finish(&mut self) -> [Vec<Item>; 2] {
        let lacks_symbols =
            self.left.iter().flatten().any(|item| item.kind == Kind::Kernel && item.mangled_name.is_none());
        let name = |item: &Item| match &item.mangled_name {
            _ if item.kind != Kind::Kernel => item.name.clone(),
            Some(mangled) if !lacks_symbols => mangled.clone(),
            _ => essence(&item.name).join(" "),
        };
        self.match_by(|item| (item.kind, item.mangled_name.clone().unwrap_or_else(|| item.name.clone()), item.shape));
        self.match_by(|item| (item.kind, name(item), item.shape));
        if lacks_symbols {
            self.match_by(|item| (item.kind, item.short_name.clone(), item.shape));
        }
        self.match_by(|item| (item.kind, name(item)));
        std::mem::take(&mut self.left).map(|items| pool(items, |_| None))
    }

    /// Matches the items whose key is on each side once.
    fn match_by<K: Hash + Eq>(&mut self, key: impl Fn(&Item) -> K) {
        let mut groups = FxHashMap::<K, [Vec<Item>; 2]>::default();
        for (side, items) in std::mem::take(&mut self.left).into_iter().enumerate() {
            items.into_iter().for_each(|item| groups.entry(key(&item)).or_default()[side].push(item));
        }
        for [mut before, mut after] in groups.into_values() {
            if (before.len(), after.len()) == (1, 1) {
                self.matched.push([before.remove(0), after.remove(0)]);
            }
            self.left[0].append(&mut before);
            self.left[1].append(&mut after);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spellings_of_nsys_and_pytorch_come_to_the_same() {
        let nsys =
            "void at::native::<unnamed>::add<(int)4, (bool)1, std::array<const char *, (unsigned long)3>>(int, T3)";
        let pytorch = "void at::native::(anonymous namespace)::add<4, true, std::array<char const*, 3ul> >(int, std::array<char const*, 3ul>)";
        assert!(is_same_kernel(nsys, pytorch));
        assert!(!is_same_kernel(nsys, &pytorch.replace("<4", "<8")));
    }
}
