//! A real Prometheus scrapes the monitor.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use gpuscope_testing::{Running, eventually, skip};
use serde_json::Value;

use super::{Monitored, STEP, warm_up};

/// A server that is ended when the test does.
struct Prometheus(Child, u16);

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Prometheus {
    /// The value of the first series of a query.
    fn value(&self, query: &str) -> Option<f64> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.1)).ok()?;
        let query = String::from_iter(query.bytes().map(|byte| format!("%{byte:02x}")));
        write!(stream, "GET /api/v1/query?query={query} HTTP/1.0\r\n\r\n").ok()?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer).ok()?;
        let body: Value = serde_json::from_str(answer.split_once("\r\n\r\n")?.1).ok()?;
        body["data"]["result"][0]["value"][1].as_str()?.parse().ok()
    }
}

#[test]
fn prometheus_gets_steps_parts_families_and_overhead() {
    let Some(server) = std::env::var_os("GPUSCOPE_PROMETHEUS") else {
        return skip("GPUSCOPE_PROMETHEUS names no Prometheus server");
    };
    let monitored = Monitored::new();
    let script = format!("program {} {STEP} await-queue say done await-input", warm_up()).replace("forward", "sgemm");
    let mut running = Running::start(&mut monitored.command("--overhead 25 --prometheus 0", &script));
    let (mut messages, mut line) = (BufReader::new(running.child.stderr.take().unwrap()), String::new());
    messages.read_line(&mut line).unwrap();
    let port = line
        .strip_prefix("gpuscope: serving http://127.0.0.1:")
        .and_then(|rest| rest.strip_suffix("/metrics\n"))
        .unwrap();

    let config = format!(
        "scrape_configs: [{{job_name: job, scrape_interval: 1s, static_configs: [{{targets: ['127.0.0.1:{port}']}}]}}]"
    );
    std::fs::write(monitored.sandbox.path("prometheus.yml"), config).unwrap();
    let own_port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut command = Command::new(server);
    command.current_dir(monitored.sandbox.path("")).arg(format!("--web.listen-address=127.0.0.1:{own_port}"));
    let prometheus = Prometheus(command.stderr(Stdio::null()).spawn().unwrap(), own_port);

    assert_eq!(running.line(), "done");
    eventually(|| prometheus.value("gpuscope_steps_total{rank='0'}") == Some(801.0));
    for (query, expected) in [
        ("gpuscope_step_seconds_count", 801.0),
        ("gpuscope_step_median_seconds", 0.01),
        ("gpuscope_step_part_seconds{part='gpu_compute'}", 0.01),
        ("gpuscope_kernel_family_seconds{family='GEMM'}", 0.004),
        ("gpuscope_slow_steps_total + on() gpuscope_hung", 0.0),
    ] {
        assert!(
            prometheus.value(query).is_some_and(|value| (value - expected).abs() < 1e-5),
            "{query}: {:?}",
            prometheus.value(query)
        );
    }
    assert!(prometheus.value("gpuscope_overhead_ratio").is_some_and(|share| share > 0.0 && share < 0.25));
    running.finish().exits_with(0);
}
