//! `gpuscope occupancy` is the occupancy calculator.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use gpuscope_engine::kernel::occupancy::{Architecture, Block, Occupancy, OccupancyParameter, Resource};
use gpuscope_engine::stats::{Cell, Column, Progress, Table, Unit, cells};

use crate::table::{FormatKind, TableFormat, TablePrinter, TerminalInfo};

/// The arguments of `gpuscope occupancy`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The GPU's compute capability, as 9.0 or sm_90
    #[arg(long, visible_alias = "arch", alias = "compute-capability", value_name = "CC")]
    cc: Architecture,
    /// Threads per block, as 256 or 16x16
    #[arg(short, long, visible_alias = "threads", value_name = "SIZE", value_parser = parse_block)]
    block_size: u32,
    /// Registers per thread
    #[arg(short, long, alias = "regs", value_name = "N")]
    registers: u32,
    /// Static and dynamic shared memory per block, as 4096, 48K or 48KiB
    #[arg(short, long, alias = "smem", value_name = "BYTES", default_value = "0", value_parser = parse_bytes)]
    shared_memory: u32,
    /// Barriers that each block uses; __syncthreads() is one
    #[arg(long, value_name = "N", default_value_t = 1)]
    barriers: u32,
    /// The preferred shared memory carve-out per SM, as a size or as 50% [default: the maximum]
    #[arg(long, alias = "carveout", value_name = "SIZE", value_parser = parse_carve_out)]
    carve_out: Option<CarveOut>,
    /// Show occupancy over the whole range of each variable, not only the changes that raise it
    #[arg(long)]
    all: bool,
    /// column, table, csv, tsv or json; the last three give one record
    #[arg(short, long, default_value = "column")]
    format: TableFormat,
}

/// The preferred shared memory carve-out, as the user gave it.
#[derive(Clone, Copy, Debug)]
enum CarveOut {
    Bytes(u32),
    Percent(u32),
}

fn parse_block(text: &str) -> Result<u32, &'static str> {
    let dimensions = text.trim_matches(['(', ')']).split(['x', 'X', '×', ',']);
    let threads = dimensions
        .map(|dimension| dimension.trim().parse::<u32>().ok())
        .try_fold(1_u32, |all, dimension| all.checked_mul(dimension?));
    threads.ok_or("write a number of threads, or dimensions as in 16x16")
}

fn parse_bytes(text: &str) -> Result<u32, &'static str> {
    crate::size::parse(text)?.try_into().map_err(|_| "that is more than any SM has")
}

fn parse_carve_out(text: &str) -> Result<CarveOut, &'static str> {
    match text.strip_suffix('%').map(|percent| percent.trim().parse()) {
        Some(Ok(percent @ 0..=100)) => Ok(CarveOut::Percent(percent)),
        Some(_) => Err("a percentage is a whole number from 0 to 100"),
        None => parse_bytes(text).map(CarveOut::Bytes),
    }
}

fn limiters(occupancy: &Occupancy) -> String {
    occupancy.limiters().into_iter().map(Resource::name).collect::<Vec<_>>().join(", ")
}

const fn text(heading: &'static str) -> Column {
    Column::new(heading, Unit::None, "")
}

const fn count(heading: &'static str) -> Column {
    Column::new(heading, Unit::Count, "")
}

const OCCUPANCY_COLUMNS: [Column; 4] =
    [Column::new("Occupancy", Unit::Percent, ""), count("Warps"), count("Blocks"), text("Limited By")];

fn occupancy_cells(occupancy: &Occupancy) -> [Cell<'static>; 4] {
    cells![
        (occupancy.percent() * 100.0).round_ties_even() / 100.0,
        occupancy.warps,
        occupancy.blocks,
        limiters(occupancy)
    ]
}

fn print(format: TableFormat, columns: Vec<Column>, rows: Vec<Vec<Cell>>) -> io::Result<()> {
    let mut out = io::stdout();
    let mut printer = TablePrinter::new(&mut out, format, TerminalInfo::stdout());
    printer.page(&Table::new(columns, rows.into_iter().collect()), &Progress::default())?;
    printer.finish()
}

pub fn run(args: Args) -> Result<ExitCode> {
    let carve_out = args.carve_out.map(|carve_out| match carve_out {
        CarveOut::Bytes(bytes) => bytes,
        CarveOut::Percent(percent) => args.cc.max_shared_memory() * percent / 100,
    });
    let Args { block_size: threads, registers, shared_memory, barriers, .. } = args;
    let block = Block { threads, registers, shared_memory, barriers, carve_out };
    let occupancy = args.cc.occupancy(block)?;
    match (args.format.kind, args.all) {
        (FormatKind::Column | FormatKind::Table, _) => explain(&args, block, &occupancy)?,
        (_, true) => print_steps(&args, block)?,
        (_, false) => print_record(args.format, &occupancy)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn print_record(format: TableFormat, occupancy: &Occupancy) -> io::Result<()> {
    let limits = occupancy.limits.iter();
    let headings =
        limits.clone().map(|limit| Column { name: format!("Blocks by {}", limit.resource.name()).into(), ..count("") });
    let row = occupancy_cells(occupancy).into_iter().chain(limits.map(|limit| limit.blocks.into()));
    print(format, OCCUPANCY_COLUMNS.into_iter().chain(headings).collect(), vec![row.collect()])
}

fn explain(args: &Args, block: Block, occupancy: &Occupancy) -> Result<()> {
    let Occupancy { blocks, warps, max_warps, .. } = *occupancy;
    let percent = occupancy.percent();
    let limiters = limiters(occupancy);
    let verdict = match blocks {
        0 => format!("The kernel cannot launch: an SM has too few {limiters} for one block."),
        _ if warps == max_warps => format!("Occupancy is 100%: all {warps} warps of an SM."),
        _ => format!("Occupancy is {percent:.1}%: {warps} of an SM's {max_warps} warps. It is limited by {limiters}."),
    };
    writeln!(io::stdout(), "{verdict}\n")?;
    let limits = occupancy.limits.iter().map(|limit| {
        let blocks = limit.blocks.map_or(Cell::from("any"), Cell::from);
        cells![limit.resource.name(), limit.per_block, limit.per_sm, blocks].into()
    });
    let columns = vec![text("Resource"), count("Per Block"), count("Per SM"), count("Blocks That Fit")];
    print(args.format, columns, limits.collect())?;

    if args.all {
        writeln!(io::stdout())?;
        print_steps(args, block)?;
    } else if warps < max_warps {
        writeln!(io::stdout())?;
        print_gains(args, block)?;
    }
    Ok(())
}

fn print_gains(args: &Args, block: Block) -> Result<()> {
    let mut rows = Vec::new();
    for variable in OccupancyParameter::ALL {
        for (value, gained) in args.cc.gains(block, variable)? {
            let change = cells![variable.name(), variable.of(&args.cc, block), value];
            rows.push(change.into_iter().chain(occupancy_cells(&gained)).collect());
        }
    }
    if rows.is_empty() {
        return Ok(writeln!(io::stdout(), "No single change raises occupancy.")?);
    }
    Ok(print(
        args.format,
        [text("Change"), count("From"), count("To")].into_iter().chain(OCCUPANCY_COLUMNS).collect(),
        rows,
    )?)
}

fn print_steps(args: &Args, block: Block) -> Result<()> {
    let mut rows = Vec::new();
    for variable in OccupancyParameter::ALL {
        for step in args.cc.steps(block, variable)? {
            let now = (step.from..=step.to).contains(&variable.of(&args.cc, block)).then_some("now");
            let range = cells![variable.name(), step.from, step.to];
            rows.push(range.into_iter().chain(occupancy_cells(&step.occupancy)).chain([now.into()]).collect());
        }
    }
    let columns =
        [text("Variable"), count("From"), count("To")].into_iter().chain(OCCUPANCY_COLUMNS).chain([text("Now")]);
    Ok(print(args.format, columns.collect(), rows)?)
}
