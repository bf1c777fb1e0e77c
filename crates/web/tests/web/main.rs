//! `gpuscope view` and `export -t html`, without a browser. `crates/web/tests` has the tests in one.

mod kernel_pages;
mod launch;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use gpuscope_fixtures::{TestFolder, TraceBuilder, edited_planted, timestamp};
use serde_json::{Value, json};

const HOSTILE: &str = "<script>\"&</script>";

struct Served {
    child: Child,
    host: String,
    /// With a slash at each end.
    token: String,
}

impl Served {
    fn start(folder: &TestFolder, args: &str) -> Self {
        Self::of(&mut folder.command(&format!("view --port 0 {args}")))
    }

    fn of(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let address = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let (host, token) = address.strip_prefix("http://").unwrap().split_once('/').unwrap();
        Self { child, host: host.to_owned(), token: format!("/{token}") }
    }

    /// The status and the body.
    fn request(&self, line: &str, host: &str) -> (u16, String) {
        self.send(&format!("{line} HTTP/1.0\r\nHost: {host}\r\n\r\n"))
    }

    fn send(&self, request: &str) -> (u16, String) {
        let (mut stream, mut response) = (TcpStream::connect(&self.host).unwrap(), String::new());
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    fn ask(&self, page: &str) -> (u16, String) {
        self.request(&format!("GET {}{page}", self.token), &self.host)
    }

    #[track_caller]
    fn page(&self, page: &str) -> String {
        let (status, body) = self.ask(page);
        assert_eq!(status, 200, "{page}: {body}");
        body
    }

    #[track_caller]
    fn json(&self, route: &str) -> Value {
        serde_json::from_str(&self.page(&format!("timeline/{route}"))).unwrap()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[test]
fn it_answers_only_on_loopback_under_its_own_name_and_with_its_token() {
    let folder = TestFolder::with_trace("");
    let (server, other) = (Served::start(&folder, "trace.sqlite"), Served::start(&folder, "trace.sqlite"));
    assert!(server.host.starts_with("127.0.0.1:") && server.token.len() == 34 && server.token != other.token);
    let status = |line: &str, host| server.request(line, host).0;
    let home = format!("GET {}", server.token);
    assert_eq!(["localhost:9", "[::1]:80", "127.0.0.1"].map(|tunnel| status(&home, tunnel)), [200; 3]);
    assert_eq!(["example.test", "localhost.example.test:80", ""].map(|host| status(&home, host)), [403; 3]);
    for path in ["/", "/assets/page.css", "/timeline/rows", "/report.csv", &other.token, &server.token[..32]] {
        let (status, body) = server.request(&format!("GET {path}"), &server.host);
        assert!(status == 403 && !body.contains(&server.token[1..20]), "{path}");
    }
    assert_eq!(status(&format!("POST {}", server.token), "localhost"), 405);
    assert_eq!(server.ask("assets/../../Cargo.toml").0, 404);
    let port = server.host.split_once(':').unwrap().1;
    assert!(folder.fail(&format!("view --port {port} trace.sqlite")).contains("cannot listen on port"));
    assert!(folder.fail("view none").contains("none"));
}

#[test]
fn every_report_has_a_page_and_downloads_as_stats_prints_it() {
    for fixture in ["stats", "host", "graphics"] {
        let folder = TestFolder::with_fixture(fixture, "");
        let server = Served::start(&folder, "trace.sqlite trace.sqlite");
        let listing = folder.succeed("stats --help-reports").stdout;
        let names = listing.lines().filter_map(|line| line.trim().split(['[', ' ']).next());
        for name in names.filter(|name| !name.starts_with("job_")) {
            server.page(&format!("reports?report={name}&sort=-2&base=1"));
            let printed = folder.succeed(&format!("stats -q -f csv -r {name} trace.sqlite")).stdout;
            assert_eq!(server.page(&format!("report.csv?report={name}")), printed, "{name}");
        }
    }
}

#[test]
fn the_pixels_of_many_events_are_few_and_hold_each_event_once() {
    let mut trace = TraceBuilder::default();
    (0..50_000).for_each(|at| _ = trace.launch("tiny", 10 * at, 2));
    trace.launch("long", 500_000, 500_000);
    let folder = trace.save();
    let server = Served::start(&folder, "run.gsrep");
    assert_eq!(server.json("rows")["rows"][1]["title"], "Stream 0");
    let pixels =
        server.json(&format!("pixels?from={}&to={}&width=1000&lanes=1.0.1", timestamp(0), timestamp(1_000_000)));
    // Labels are numbered as threads come to them, so only their names can be compared.
    let named = |kind: &str| {
        let tuples = pixels["lanes"]["1.0"][kind].as_array().unwrap().chunks(4);
        Vec::from_iter(tuples.map(|own| json!([own[0], own[1], pixels["labels"][own[2].to_string()]["name"], own[3]])))
    };
    assert_eq!(named("slices"), [json!([timestamp(500_000), timestamp(1_000_000), "long", 50_000])]);
    assert_eq!(named("columns"), Vec::from_iter((0..250).map(|column| json!([column, 20, "tiny", 200]))));
}

#[test]
fn a_launch_is_linked_within_its_process_and_a_graph_to_each_kernel() {
    let mut trace = TraceBuilder::default();
    trace.call("cudaGraphLaunch_v10000", 0, 5);
    (0..3).for_each(|at| _ = trace.kernel("node", 10 + 10 * at, 5));
    trace.rank = 1;
    trace.launch("other", 10, 5).correlation = Some(1);
    let folder = trace.save();
    let server = Served::start(&folder, "run.gsrep");
    let links = |name: &str| {
        let event = server.json(&format!("search?q={name}"))["spot"]["id"].as_str().unwrap().to_owned();
        server.json(&format!("event?event={event}"))["links"].as_array().unwrap().len()
    };
    assert_eq!(["cudaGraphLaunch", "node", "other"].map(links), [3, 1, 0]);
}

#[test]
fn a_metric_row_has_a_scale_and_a_unit() {
    let mut trace = TraceBuilder::default();
    trace.launch("k", 0, 1000);
    trace.gpu_metrics(0, 1000, [50; 5]);
    let folder = trace.save();
    let outline = Served::start(&folder, "run.gsrep").json("rows");
    let row = outline["rows"].as_array().unwrap().iter().find(|row| row["title"] == "SM Issue").unwrap();
    assert_eq!((&row["highest"], &row["unit"]), (&json!(100.0), &json!("%")));
}

#[test]
fn wrong_and_absurd_requests_get_an_answer() {
    let mut trace = TraceBuilder::default();
    trace.launch("a", 0, 1).start = i64::MIN + 1;
    trace.launch("b", 10, 1).duration = i64::MAX / 2;
    let folder = trace.save();
    let server = Served::start(&folder, "run.gsrep");
    let (least, most) = (i64::MIN, i64::MAX);
    let pages = "overview job model steps timeline/pixels timeline/span timeline/search reports flame kernels";
    for page in pages.split(' ') {
        for span in [format!("from={least}&to={most}"), format!("from={}&to={most}", most - 1)] {
            server.page(&format!("{page}?{span}&width=999999999&lanes=1.0.9,99.0.1&skip=999&sort=-2147483648"));
        }
    }
    for page in [
        "?file=1",
        "?file=x",
        "?base=0.x",
        "details",
        "reports?report=no",
        "flame?focus=9",
        "timeline/event?event=1.0.9",
    ] {
        let (status, body) = server.ask(page);
        assert!(status == 404 && (body.contains("there is no") || body.contains("unknown name")), "{page}: {body}");
    }
}

#[test]
fn the_flame_graph_has_the_stacks_of_the_clock_and_their_baseline() {
    let folder = TestFolder::with_trace(
        "CREATE TABLE COMPOSITE_EVENTS AS SELECT column1 AS id, 5 AS start, 1 AS globalTid, column2 AS cpuCycles
             FROM (VALUES (1, 1), (2, 1), (3, 1), (4, 1), (5, 0));
         CREATE TABLE SAMPLING_CALLCHAINS AS SELECT id, 20 AS symbol, 20 AS module, 1 AS stackDepth FROM COMPOSITE_EVENTS
             UNION ALL SELECT id, iif(id = 1, 22, 21), 20, 0 FROM COMPOSITE_EVENTS",
    );
    folder.succeed("export -t gsrep -o trace.gsrep trace.sqlite");
    folder.edit("trace.sqlite", "DELETE FROM COMPOSITE_EVENTS WHERE id = 2");
    let page = Served::start(&folder, "trace.gsrep trace.sqlite").page("flame?base=1");
    for frame in ["main\n4 samples, 100.0%", "worker\n3 samples, 75.0% · baseline 2  +50.0%", "batch\n1 samples, 25.0%"]
    {
        assert!(page.contains(frame), "{frame}: {page}");
    }
}

#[test]
fn names_and_source_stay_text_on_the_pages_of_kernels_and_in_an_export() {
    let folder = edited_planted(&format!(
        "UPDATE GPUSCOPE_PROFILED_LAUNCH SET demangled_name = '{HOSTILE}';
         DELETE FROM GPUSCOPE_PROFILED_LAUNCH WHERE launch NOT IN (9, 10);
         UPDATE GPUSCOPE_SOURCE_FILE SET content = CAST(replace(CAST(content AS TEXT), 'tile', '{HOSTILE}') AS BLOB)"
    ));
    let server = Served::start(&folder, "edited.sqlite");
    let mut pages = Vec::from(
        ["overview", "kernels", "details", "source", "raw"].map(|page| server.page(&format!("{page}?base=0.10"))),
    );
    folder.succeed("export -t html edited.sqlite");
    pages.push(std::fs::read_to_string(folder.path("edited.html")).unwrap());
    for page in pages {
        assert!(!page.contains(HOSTILE) && page.contains("&lt;script&gt;&quot;&amp;&lt;/script&gt;"));
    }
    assert!(folder.fail("export -t html edited.sqlite").contains("exists already"));
}

#[test]
fn source_that_the_report_lacks_comes_only_from_the_folders_that_the_user_names() {
    let folder = edited_planted("DELETE FROM GPUSCOPE_SOURCE_FILE");
    std::fs::write(folder.path("kernels.cu"), "mine\n".repeat(100)).unwrap();
    let source = |flags: &str| Served::start(&folder, &format!("edited.sqlite {flags}")).page("source?launch=9");
    assert!(source("").contains("is not in the report") && source("--source-folders .").contains(">mine<"));
}

#[test]
fn a_file_that_changes_is_read_again_and_never_mixed_with_the_old_one() {
    let folder = TestFolder::with_trace("");
    folder.succeed("export -t gsrep -o first.gsrep trace.sqlite");
    folder.succeed("export -t sqlite -o first.sqlite trace.sqlite");
    folder.edit("trace.sqlite", "UPDATE StringIds SET value = 'second_' || value");
    folder.succeed("export -t gsrep -o second.gsrep trace.sqlite");
    folder.succeed("export -t sqlite -o second.sqlite trace.sqlite");
    for kind in ["gsrep", "sqlite"] {
        let run = |name: &str| std::fs::read(folder.path(&format!("{name}.{kind}"))).unwrap();
        let write = |name: &str, bytes: &[u8]| std::fs::write(folder.path(name), bytes).unwrap();
        write("shown", &run("first"));
        let server = Served::start(&folder, "shown");
        let is_second = || server.page("report.csv?report=cuda_gpu_kern_sum").contains("second_");
        assert!(!is_second() && server.page("timeline").contains("data-revision=\"1\""));
        server.json("rows?revision=1");

        write("shown", &run("second"));
        assert_eq!(server.ask("timeline/rows?revision=1").0, 409);
        assert!(is_second());
        assert_eq!([1, 2].map(|revision| server.ask(&format!("timeline/rows?revision={revision}")).0), [409, 200]);

        write("shown", &[run("first"), vec![0; 1 << 16]].concat());
        assert_eq!(server.ask("timeline/rows?revision=2").0, 409);

        write("shown", b"");
        let (status, page) = server.ask("");
        assert!(status == 409 && page.contains("shown has changed, and cannot be read now: the file is empty"));

        write("new", &run("first"));
        std::fs::rename(folder.path("new"), folder.path("shown")).unwrap();
        assert!(!is_second());

        std::fs::remove_file(folder.path("shown")).unwrap();
        assert!(server.page("").contains("shown (removed)") && !is_second());
    }
}

#[test]
fn a_recording_that_grows_is_read_again_with_the_next_page() {
    let folder = TestFolder::with_trace("");
    folder.succeed("export -t gsrep trace.sqlite");
    let whole = std::fs::read(folder.path("trace.gsrep")).unwrap();
    let (start, rest) = whole.split_at(whole.len() / 2);
    let mut file = std::fs::File::create(folder.path("growing")).unwrap();
    file.write_all(start).unwrap();
    let server = Served::start(&folder, "growing");
    assert!(server.page("").contains("incomplete"));
    file.write_all(rest).unwrap();
    server.json("rows?revision=1");
    assert!(!server.page("").contains("incomplete"));
}
