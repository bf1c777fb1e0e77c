//! Rules and sections that would take any amount of time, memory or stack.

use std::fs;

use gpuscope_fixtures::{TestFolder, ncu_folder, run_capped, succeed_capped};

fn with_file(name: &str, text: &str) -> TestFolder {
    let folder = ncu_folder();
    fs::create_dir(folder.path("own")).unwrap();
    fs::write(folder.path(&format!("own/{name}")), text).unwrap();
    folder
}

#[track_caller]
fn assert_stopped(script: &str, limit: &str) {
    let output = succeed_capped(&with_file("mine.rhai", script), "analyze --rule-folder own sharpen");
    let named = output.stderr.lines().filter(|line| line.contains("own/mine.rhai:1: ") && line.contains(limit));
    assert_eq!(named.count(), 1, "{script}: {}", output.stderr);
}

#[test]
fn a_value_that_nests_without_end_stops_its_rule() {
    for script in [
        "let f = || 1; loop { let g = f; f = || g.call(); }",
        "let a = []; loop { a = [a]; }",
        "let m = #{}; loop { m = #{ inner: m }; }",
        "let f; f = || f; `${f}`",
        "let f; f = [|| f]; switch f { 1 => (), _ => () }",
    ] {
        assert_stopped(script, "more than 32 deep");
    }
    assert_stopped("let f = Fn(\"x\"); loop { f = f.curry(f); }", "may not use `curry`");
    assert_stopped("fn grow() { loop { this = [this]; } } let a = []; a.grow();", "may not use `this`");
    assert_stopped("fn f() { f() } f()", "more than 16 calls");
}

#[test]
fn a_long_chain_of_closures_is_dropped_without_recursion() {
    let script = "fn link() { let next; [|| next, |value| next = value] } let head = link(); \
                  fn grow(tail) { loop { let more = link(); tail[1].call(more[0]); tail = more; } } \
                  let tail = link(); head[1].call(tail[0]); grow(take(tail));";
    assert_stopped(script, "the rule took more than");
}

#[test]
fn steps_that_take_long_stop_their_rule() {
    assert_stopped("let a = []; a.pad(9000, 1); loop { a.contains(-1); }", "more than 2 seconds");
}

#[test]
fn values_that_grow_stop_their_rule() {
    let text = "let s = \"\"; s.pad(16000, 'x');";
    assert_stopped(&format!("{text} s.replace(\"x\", s + \"\");"), "more than 16 KiB of text");
    assert_stopped(&format!("{text} let m = #{{}}; for i in 0..9000 {{ m[s + i] = 1; }}"), "`m` holds more than 1 MiB");
    let keyed = format!("{text} let m = #{{}}; for i in 0..60 {{ m[s + i] = 1; }}");
    assert_stopped(&format!("{keyed} let a = []; a.pad(9000, 0); a.map(|x| m);"), "more than 64 MiB of memory");
    let doubling = String::from_iter((0..40).map(|at| format!("const c{} = [c{at}, c{at}];", at + 1)));
    assert_stopped(&format!("const c0 = [1]; {doubling}"), "10000 items");
}

#[test]
fn the_built_in_rules_give_the_same_within_the_limits_of_a_users_rules() {
    let (folder, rules) = (ncu_folder(), concat!(env!("CARGO_MANIFEST_DIR"), "/rules"));
    std::os::unix::fs::symlink(rules, folder.path("own")).unwrap();
    let (own, built_in) = (folder.succeed("analyze --rule-folder own planted"), folder.succeed("analyze planted"));
    assert!(own.stdout.contains("local-memory"));
    assert_eq!((own.stdout, own.stderr), (built_in.stdout, built_in.stderr));
}

#[test]
fn a_regular_expression_cannot_backtrack_without_end() {
    let section = "id = 'Mine'\nrelated = ['(.*)*(.*)*(.*)*!']\n[[value]]\nlabel = 'One'\nmetric = '1'";
    let args = "kernels -i sharpen --section-folder own --section Mine --print-details all";
    assert!(succeed_capped(&with_file("mine.toml", section), args).stdout.contains("One"));
}

#[test]
fn a_section_that_expands_past_a_limit_is_refused() {
    let table = |metric: &str, columns: usize, rows: usize| {
        let columns = format!("{{ label = 'c', metric = '{metric}' }},").repeat(columns);
        format!("[[table]]\ntitle = 't'\ncolumns = [{columns}]\nrows = [{}]\n", "{ label = 'r' },".repeat(rows))
    };
    let sum = ["wide"; 150].join("+");
    let derived = format!("[derived]\nwide = {{ metric = '{}' }}\n", ["1"; 150].join("+"));
    for (text, limit) in [
        (table("1", 2000, 2000), "over 2000 values"),
        (table(&sum, 5, 5) + &*derived, "over 1000000 parts"),
        (table("1", 1, 1) + &*derived + &*format!("all = {{ metric = '{sum}' }}"), "expands to over 2000 parts"),
    ] {
        let folder = with_file("mine.toml", &format!("id = 'Mine'\n{text}"));
        let output = run_capped(&folder, "kernels -i sharpen --section-folder own");
        assert!(!output.succeeded && output.stderr.contains("own/mine.toml:"), "{}", output.stderr);
        assert!(output.stderr.contains(limit), "{}", output.stderr);
    }
}
