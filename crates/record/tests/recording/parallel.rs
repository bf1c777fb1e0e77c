//! MPI, OpenMP and OpenACC with their real runtimes. `testing/programs/regenerate` has the real nsys write what is
//! expected.

use std::process::Command;

use gpuscope_model::tables::{mpi_rank, nvtx};
use gpuscope_testing::{Sandbox, executable, program, run};

const MPIS: [(&str, &str); 2] =
    [("mpicc.openmpi", "mpirun.openmpi --oversubscribe"), ("mpicc.mpich -Wno-stringop-overflow", "mpirun.mpich")];

fn as_any_user(command: &mut Command) -> &mut Command {
    command
        .envs(["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"].map(|name| (name, "1")))
        .env("HOME", "/tmp")
}

pub fn assert_as_in_nsys(sandbox: &Sandbox, query: &str, name: &str) {
    let read = |file: String| std::fs::read_to_string(program(&file)).unwrap();
    let ours = run(sandbox.gpuscope("query -f csv").arg("--").arg(read(format!("{query}.sql"))).arg("report.gsrep"));
    assert_eq!(ours.exits_with(0).stdout, read(format!("{name}.csv")), "{name}");
}

#[test]
fn each_rank_has_the_calls_and_sizes_that_nsys_gives() {
    for (compiler, launcher) in MPIS {
        for (name, ranks) in [("ring", 2), ("messages", 3)] {
            let Some(sandbox) = Some(Sandbox::new()).filter(|sandbox| sandbox.compile(name, compiler)) else {
                continue;
            };
            let mut command =
                sandbox.gpuscope(&format!("profile -o report -t mpi,osrt {launcher} -n {ranks} ./{name}"));
            run(as_any_user(&mut command)).exits_with(0).has_no_loss();
            assert_as_in_nsys(&sandbox, "mpi", name);
        }
    }
}

#[test]
fn inside_the_launcher_each_rank_gets_a_file() {
    for ((compiler, launcher), variable) in MPIS.into_iter().zip(["OMPI_COMM_WORLD_RANK", "PMI_RANK"]) {
        let Some(sandbox) = Some(Sandbox::new()).filter(|sandbox| sandbox.compile("ring", compiler)) else { continue };
        let line = format!("{launcher} -n 2 {} profile -t mpi -o rank%q{{{variable}}} ./ring", executable());
        run(as_any_user(sandbox.command("env").args(line.split(' ')))).exits_with(0);
        let job = sandbox.stats("job_collective_sum", ".");
        assert!(job.iter().any(|row| row["Name"] == "MPI_Allreduce"), "{job:?}");
        assert_eq!(job.iter().find(|row| row["Name"] == "MPI_Isend").unwrap()["Instances"], "18");
        for rank in 0..2 {
            assert_eq!(sandbox.open(&format!("rank{rank}.gsrep")).only::<mpi_rank::Row>().rank, rank);
            let rows = sandbox.stats("mpi_event_sum", &format!("rank{rank}.gsrep"));
            assert_eq!(rows.iter().find(|row| row["Name"] == "MPI_Allreduce").unwrap()["Instances"], "9");
        }
    }
}

#[test]
fn openmp_has_the_counts_that_nsys_gives() {
    let sandbox = Sandbox::new();
    if sandbox.compile("openmp", "clang-14 -fopenmp") {
        run(&mut sandbox.gpuscope("profile -o report -t openmp ./openmp")).exits_with(0).has_no_loss();
        assert_as_in_nsys(&sandbox, "openmp", "openmp");
        assert_eq!(sandbox.counts("openmp_sum")["Parallel Region"], 3);
    }
}

#[test]
fn openacc_has_a_row_for_each_construct() {
    let sandbox = Sandbox::new();
    if sandbox.compile("openacc", "gcc -fopenacc") {
        run(&mut sandbox.gpuscope("profile -o report -t openacc ./openacc")).exits_with(0).has_no_loss();
        let counts = sandbox.counts("openacc_sum");
        assert_eq!(
            ["Device Init", "Compute Construct", "Enter Data", "Exit Data"].map(|name| counts[name]),
            [1, 3, 1, 1]
        );
    }
}

#[test]
#[ignore = "needs NVTX's headers, which scripts/test fetches"]
fn nccl_calls_have_their_sizes_in_a_program_that_never_starts_cuda() {
    let sandbox = Sandbox::new();
    assert!(sandbox.compile("collective", &format!("cc -isystem {} -ldl", crate::nvtx::include_folder())));
    run(&mut sandbox.gpuscope("profile -o report -t nccl ./collective")).exits_with(0).has_no_loss();
    let first: nvtx::Row = sandbox.report().nvtx("ncclAllReduce").remove(0);
    assert_eq!(first.payload_json.unwrap(), r#"{"Root":-1,"Message size [bytes]":8589934592,"a \"scale\"":0.5}"#);
    let rows = sandbox.stats("nccl_sum", "report.gsrep");
    let mut rows =
        Vec::from_iter(rows.iter().map(|row| ["Num Calls", "Message Size", "Total Volume"].map(|name| &row[name])));
    rows.sort();
    assert_eq!(rows, [["1", "8589934592", "8589934592"], ["2", "4096", "8192"]]);
}
