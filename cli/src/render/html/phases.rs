//! The plan before and after each phase, side by side.

use std::collections::HashMap;
use std::io::{self, Write};

use vaterite_datafusion::PhasePlan;

use super::escaped::Escaped;
use crate::render::figures::fired;

pub(super) fn write(phases: &[PhasePlan], out: &mut impl Write) -> io::Result<()> {
    writeln!(out, r#"<section class="sheet" data-view="Phases">"#)?;
    for phase in phases {
        let (open, outcome) = if phase.before == phase.plan { ("", ", and changed nothing") } else { (" open", "") };
        let name = Escaped(&phase.name);
        let stop = Escaped(phase.stop.to_string());
        writeln!(out, r#"<details class="phase"{open}><summary><b>{name}</b> {stop}{outcome}</summary>"#)?;
        writeln!(out, r#"<p>{}</p><div class="sides">"#, Escaped(fired(phase)))?;
        side("Before", &phase.before, &phase.plan, "del", out)?;
        side("After", &phase.plan, &phase.before, "ins", out)?;
        writeln!(out, "</div></details>")?;
    }
    writeln!(out, "</section>")
}

/// Puts `tag` around each line that `other` lacks at any depth. Rules move whole sub-plans, which is not marked.
fn side(title: &str, plan: &str, other: &str, tag: &str, out: &mut impl Write) -> io::Result<()> {
    let mut unmatched = HashMap::<&str, usize>::new();
    other.lines().for_each(|line| *unmatched.entry(line.trim_start()).or_default() += 1);
    write!(out, r#"<div><h3>{title}</h3><pre tabindex="0">"#)?;
    for line in plan.lines() {
        let (indent, node) = line.split_at(line.len() - line.trim_start().len());
        match unmatched.get_mut(node) {
            Some(times @ 1..) => {
                *times -= 1;
                writeln!(out, "{indent}{}", Escaped(node))?;
            }
            _ => writeln!(out, "{indent}<{tag}>{}</{tag}>", Escaped(node))?,
        }
    }
    writeln!(out, "</pre></div>")
}
