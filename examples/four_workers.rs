//! Runs four workers at once, each in a workspace of its own, and says what each did.
//!
//! In a repository, with `wtjail` on `PATH`:
//!
//! ```sh
//! cargo run --example four_workers -- sh -c 'echo "$PWD" > note.txt'
//! ```

use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use wtjail::{EventKind, Job, Report, Result, Spec};

fn work(name: &str, command: &[String], spec: Spec) -> Result<Report> {
    let mut worker = Job::new(command).workspace(name).spec(spec).spawn()?;
    for event in &mut worker {
        if let EventKind::Refused(violation) = event.kind {
            // Paths come from the jail, so they are printed escaped.
            println!("{name}: refused to {}", violation.subject().escape_debug());
        }
    }
    worker.wait()
}

fn run(command: &[String]) -> Result<bool> {
    let mut spec = Spec::for_command(".", &command[0], &[])?;
    spec.timeout = Some(Duration::from_secs(30 * 60));
    let names = ["worker-1", "worker-2", "worker-3", "worker-4"];
    let outcomes = thread::scope(|scope| {
        let threads = names.map(|name| scope.spawn(|| work(name, command, spec.clone())));
        threads.map(|thread| {
            thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    });
    let mut all_well = true;
    for (name, report) in names.into_iter().zip(outcomes) {
        let report = report?;
        let (files, refused) = (
            report.changes.map_or(0, |changes| changes.files.len()),
            report.violations.len(),
        );
        println!(
            "{name}: {}; files changed: {files}; refused: {refused}",
            report.exit
        );
        all_well &= report.exit.succeeded() && report.meta_root_state_drift == Some(false);
    }
    Ok(all_well)
}

fn main() -> ExitCode {
    let command: Vec<_> = std::env::args().skip(1).collect();
    if command.is_empty() {
        eprintln!("usage: four_workers COMMAND [ARG]...");
        return ExitCode::FAILURE;
    }
    match run(&command) {
        Ok(true) => return ExitCode::SUCCESS,
        Ok(false) => eprintln!("a worker failed, or the main checkout changed"),
        Err(error) => eprintln!("{error}"),
    }
    ExitCode::FAILURE
}
