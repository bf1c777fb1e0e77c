//! Decides which items of two reports correspond to each other.

use std::hash::Hash;
use std::str::FromStr;

use gpuscope_kernel::UnknownName;
use gpuscope_select::NamePattern;
use rustc_hash::FxHashMap;

use super::{ComparedItem, ItemKind, pool};

/// Two kernels that the user wants compared with each other, written as `BEFORE=AFTER`.
#[derive(Clone, Debug)]
pub struct KernelPair([NamePattern; 2]);

impl FromStr for KernelPair {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (before, after) = text.split_once('=').ok_or("write it as BEFORE=AFTER")?;
        let parse = |name: &str| name.parse().map_err(|cause: gpuscope_select::Error| cause.to_string());
        Ok(Self([parse(before)?, parse(after)?]))
    }
}

/// The error for a [`KernelPair`] that names a kernel which its report does not have.
#[derive(Debug, thiserror::Error)]
#[error("the {} report has no kernel {unknown}", ["first", "second"][*side])]
pub struct UnknownKernel {
    side: usize,
    unknown: UnknownName,
}

/// Removes a kernel's return type and parameters, which leaves a name such as `transpose<0>`.
fn without_signature(name: &str) -> &str {
    let mut depth = 0;
    let opening = name.rfind(|c| {
        depth += i32::from(c == ')') - i32::from(c == '(');
        depth <= 0
    });
    name[..opening.filter(|_| name.ends_with(')')).unwrap_or(name.len())].trim_start_matches("void ")
}

/// Returns the words of a name, without anything that demanglers spell in different ways.
fn normalized_words(name: &str) -> Vec<&str> {
    const NOISE: [&str; 6] = ["", "const", "unnamed", "anonymous", "namespace", "instance"];
    let words =
        without_signature(name).split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !NOISE.contains(word));
    let plain = words.map(|word| match word {
        "true" => "1",
        "false" => "0",
        number if number.starts_with(|c: char| c.is_ascii_digit()) => number.trim_end_matches(['u', 'l']),
        word => word,
    });
    plain.collect()
}

/// Whether two demanglers may have made these two names from one symbol.
pub(crate) fn is_same_kernel(a: &str, b: &str) -> bool {
    normalized_words(&gpuscope_cubin::simplify(a)) == normalized_words(&gpuscope_cubin::simplify(b))
}

/// The items of both reports, as they are matched in several rounds.
pub(super) struct ItemMatcher {
    unmatched: [Vec<ComparedItem>; 2],
    pub matched: Vec<[ComparedItem; 2]>,
}

impl ItemMatcher {
    pub fn new(items: [Vec<ComparedItem>; 2]) -> Self {
        Self { unmatched: items, matched: Vec::new() }
    }

    /// Matches two kernels, with all shapes of each taken together. A kernel that both reports have is also compared
    /// with itself.
    pub fn pair(&mut self, KernelPair(patterns): &KernelPair) -> Result<(), UnknownKernel> {
        let is_named = |item: &ComparedItem, side: usize| {
            let mut names = [&item.short_name, &item.name, without_signature(&item.name)]
                .into_iter()
                .chain(item.mangled_name.as_deref());
            item.kind == ItemKind::Kernel && names.any(|name| patterns[side].matches(name))
        };
        let find = |side: usize| {
            let items = &self.unmatched[side];
            let pooled = items.iter().filter(|item| is_named(item, side)).cloned().reduce(ComparedItem::pooled);
            let unknown = || {
                UnknownName::among(&patterns[side].to_string(), items.iter().map(|item| without_signature(&item.name)))
            };
            pooled.ok_or_else(|| UnknownKernel { side, unknown: unknown() })
        };
        self.matched.push([find(0)?, find(1)?]);
        let is_in_both =
            |side: usize| self.unmatched[1 - side].iter().any(|item| is_named(item, side) && !is_named(item, 1 - side));
        for (side, stays) in [0, 1].map(is_in_both).into_iter().enumerate() {
            self.unmatched[side].retain(|item| stays || !is_named(item, side));
        }
        Ok(())
    }

    /// Matches the remaining items, with the strictest key first. It returns those that have no partner, with the
    /// shapes of each taken together.
    pub fn finish(&mut self) -> [Vec<ComparedItem>; 2] {
        let lacks_symbols =
            self.unmatched.iter().flatten().any(|item| item.kind == ItemKind::Kernel && item.mangled_name.is_none());
        let name = |item: &ComparedItem| match &item.mangled_name {
            _ if item.kind != ItemKind::Kernel => item.name.clone(),
            Some(mangled) if !lacks_symbols => mangled.clone(),
            _ => normalized_words(&item.name).join(" "),
        };
        self.match_by(|item| (item.kind, item.mangled_name.clone().unwrap_or_else(|| item.name.clone()), item.shape));
        self.match_by(|item| (item.kind, name(item), item.shape));
        if lacks_symbols {
            self.match_by(|item| (item.kind, item.short_name.clone(), item.shape));
        }
        self.match_by(|item| (item.kind, name(item)));
        std::mem::take(&mut self.unmatched).map(|items| pool(items, |_| None))
    }

    /// Matches the items whose key is on each side once.
    fn match_by<K: Hash + Eq>(&mut self, key: impl Fn(&ComparedItem) -> K) {
        let mut groups = FxHashMap::<K, [Vec<ComparedItem>; 2]>::default();
        for (side, items) in std::mem::take(&mut self.unmatched).into_iter().enumerate() {
            items.into_iter().for_each(|item| groups.entry(key(&item)).or_default()[side].push(item));
        }
        for [mut before, mut after] in groups.into_values() {
            if (before.len(), after.len()) == (1, 1) {
                self.matched.push([before.remove(0), after.remove(0)]);
            }
            self.unmatched[0].append(&mut before);
            self.unmatched[1].append(&mut after);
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
