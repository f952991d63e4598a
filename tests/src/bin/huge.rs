//! Plans each kind of huge statement at its usual size and at ten times that, each in a process of its own.
//!
//! `huge NAME SIZE` plans one, and `huge NAME SIZE sql` prints it.

use std::process::{Command, ExitCode};
use std::time::Instant;

use vaterite_datafusion::Error;
use vaterite_tests::Fixture;
use vaterite_tests::huge::{SHAPES, Shape, TABLE};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const STACK_BYTES: usize = 2 << 20;
/// Address space in KiB, and seconds.
const CAPS: &str = "ulimit -v 4194304 && exec timeout 20 \"$@\"";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, name, size, rest @ ..] = &arguments[..] else { return measure_all(&arguments[0]) };
    let shape = SHAPES.iter().find(|shape| shape.name == name).expect("the name is that of a shape");
    let size = size.parse().expect("the size is a number");
    if rest.is_empty() {
        let planner = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || measure(shape, size));
        planner.unwrap().join().unwrap();
    } else {
        println!("{TABLE} {}", (shape.script)(size));
    }
    ExitCode::SUCCESS
}

fn measure(shape: &Shape, size: usize) {
    let (fixture, script) = (Fixture::new(TABLE), (shape.script)(size));
    let start = Instant::now();
    let result = match fixture.wait(fixture.environment.run_script(&script)) {
        Err(Error::TooLarge(limit)) if size > shape.usual => {
            return print!("refused in {:.3} s: over {limit}", start.elapsed().as_secs_f64());
        }
        outcome => outcome.expect("the script runs").remove(0),
    };
    let elapsed = start.elapsed();
    assert_eq!((&result.fallback, vaterite_tests::rows(&result)), (&None, vec![(shape.answer)(size).to_string()]));
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok());
    print!("{:.3} s, {:.0} MiB", (elapsed - result.execution).as_secs_f64(), peak.unwrap_or(f64::NAN) / 1024.0);
}

fn measure_all(program: &str) -> ExitCode {
    let mut outcome = ExitCode::SUCCESS;
    println!("| Statement | Usual size | Time, peak memory | At ten times |\n|---|---|---|---|");
    for shape in SHAPES {
        let [usual, tenfold] = [shape.usual, 10 * shape.usual].map(|size| {
            let output =
                Command::new("sh").args(["-c", CAPS, "sh", program, shape.name, &size.to_string()]).output().unwrap();
            if output.status.success() {
                return String::from_utf8_lossy(&output.stdout).into_owned();
            }
            outcome = ExitCode::FAILURE;
            format!("{}: {:.200}", output.status, String::from_utf8_lossy(&output.stderr).replace('\n', " "))
        });
        println!("| {} | {} | {usual} | {tenfold} |", shape.name, shape.usual);
    }
    outcome
}
