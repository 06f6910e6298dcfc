//! `multiway bench`.

use super::{Output, progress};
use crate::Result;
use crate::bench::{BenchOptions, Report, Row, bench};
use crate::data::describe_shape;
use crate::report::text::{number, row, table};

pub fn run(options: &BenchOptions, output: Output) -> Result<()> {
    let bar = progress::bar(output.quiet, "timing {wide_msg}");
    let report = bench(options, &|name| bar.set_message(name.to_string()));
    bar.finish_and_clear();
    let report = report?;
    output.print(&report, || describe(&report))
}

fn describe(report: &Report) -> String {
    let giga = |rate: Option<f64>| rate.map_or("-".into(), |rate| number(rate / 1e9, 3));
    let mut rows = vec![row!["device", "name", "precision", "GB/s", "GFLOP/s", "upload GB/s"]];
    for measured in &report.devices {
        let (bytes, operations) = measured
            .limits
            .map(|limits| (limits.bytes_per_second, limits.operations_per_second))
            .unzip();
        rows.push(row![
            measured.device,
            measured.name,
            measured.precision,
            giga(bytes),
            giga(operations),
            giga(measured.upload_bytes_per_second)
        ]);
    }
    let mut text = format!("Measured limits\n{}", table(&rows, 3));
    if let Some(reason) = &report.gpu_missing {
        text += &format!("There is no gpu column: {reason}.\n");
    }
    if report.devices.iter().any(|measured| measured.software) {
        text += "The gpu is a software adapter: its times say nothing about a real one.\n";
    }
    text += &format!("auto turns to a hardware GPU at {} cells.\n", report.gpu_threshold_cells);
    for rows in report.rows.chunk_by(|a, b| (a.shape, a.rank) == (b.shape, b.rank)) {
        text += &format!(
            "\n{}, rank {}\n{}",
            describe_shape(&rows[0].shape),
            rows[0].rank,
            side_by_side(rows) + &gpu_counts(rows)
        );
    }
    text + "\n\"limit\" is the share reached of what memory or arithmetic allows. Data in a cache can pass 100%."
}

fn side_by_side(rows: &[Row]) -> String {
    let mut header = row![""];
    for timing in &rows[0].timings {
        header.extend(row![format!("  {} ms", timing.device), "GB/s", "GFLOP/s", "limit"]);
    }
    let mut lines = vec![header];
    for Row { name, timings, .. } in rows {
        let mut line = row![name];
        for timing in timings {
            let share = timing
                .fraction_of_limit
                .map_or("-".into(), |share| format!("{:.0}%", 100.0 * share));
            line.extend(
                [1e3 * timing.seconds, timing.gb_per_second, timing.gflop_per_second]
                    .map(|value| number(value, 3)),
            );
            line.push(share);
        }
        lines.push(line);
    }
    table(&lines, 1)
}

fn gpu_counts(rows: &[Row]) -> String {
    let mut lines = vec![row![
        "gpu work (fits: 2 sweeps)",
        "MB bound",
        "dispatches",
        "workgroups",
        "readbacks",
        "kB read back"
    ]];
    for Row { name, timings, .. } in rows {
        lines.extend(timings.iter().filter_map(|timing| {
            let traffic = timing.traffic?;
            Some(row![
                name,
                number(traffic.bound_bytes as f64 / 1e6, 3),
                traffic.dispatches,
                traffic.workgroups,
                traffic.readbacks,
                number(traffic.downloaded_bytes as f64 / 1e3, 3)
            ])
        }));
    }
    if lines.len() > 1 { format!("\n{}", table(&lines, 1)) } else { String::new() }
}
