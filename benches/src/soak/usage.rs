//! What the process holds, as Linux tells it.

use std::fs;

use super::Failure;

/// Eight threads' arenas settle unevenly. Over the second half of the long soak, this is 84 bytes a query.
const RESIDENT_SLACK_KIB: u64 = 4096;
/// A dispatcher that is compiled for the first time, or that grows into another page. One chain's code is far more.
const CODE_SLACK_KIB: u64 = 48;
const MAPPINGS_SLACK: u64 = 12;

/// The memory of the process at one time.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// Resident memory that no file backs.
    pub resident_kib: u64,
    /// Executable mappings that no file backs. The kernel merges neighbours, so their size says more.
    pub code_mappings: u64,
    /// Their size.
    pub code_kib: u64,
}

impl Usage {
    pub(super) fn now() -> Result<Self, Failure> {
        let status = fs::read_to_string("/proc/self/status")?;
        let resident = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
        let resident_kib = resident.ok_or("the kernel does not tell RssAnon")?.trim().parse()?;
        let mut usage = Self { resident_kib, code_mappings: 0, code_kib: 0 };
        for line in fs::read_to_string("/proc/self/maps")?.lines() {
            if let [range, "r-xp", _, _, "0"] = line.split_whitespace().collect::<Vec<_>>()[..]
                && let Some((start, end)) = range.split_once('-')
            {
                usage.code_mappings += 1;
                usage.code_kib += (u64::from_str_radix(end, 16)? - u64::from_str_radix(start, 16)?) / 1024;
            }
        }
        Ok(usage)
    }
}

/// Fails if the second half of the rounds holds more than the first did at its peak.
pub fn check_level(usages: &[Usage]) -> Result<(), Failure> {
    if usages.len() < 2 || usages.iter().any(|usage| usage.code_kib == 0) {
        return Err("there was no generated code to watch".into());
    }
    let (early, late) = usages.split_at(usages.len() / 2);
    let check = |name: &str, figure: fn(&Usage) -> u64, slack: u64| {
        let [before, after] = [early, late].map(|half| half.iter().map(figure).max().unwrap_or(0));
        if after > before + slack { Err(format!("{name} grew from {before} to {after}").into()) } else { Ok(()) }
    };
    check("the KiB of generated code", |usage| usage.code_kib, CODE_SLACK_KIB)
        .and(check("the executable mappings", |usage| usage.code_mappings, MAPPINGS_SLACK))
        .and(check("the resident KiB", |usage| usage.resident_kib, RESIDENT_SLACK_KIB))
}
