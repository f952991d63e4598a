//! The top-N that emits a partition when its window closes.

use datafusion::common::Result;

use super::{Output, TopN};
use crate::changes::Round;
use crate::exec::{Operator, only};
use crate::state::Bytes;
use crate::windows::OpenWindows;

pub(super) struct WindowTopN {
    pub(super) top: TopN,
    pub(super) windows: OpenWindows<Bytes>,
}

impl Operator for WindowTopN {
    fn step(&mut self, inputs: Vec<Round>) -> Result<Round> {
        let (changes, round) = only(inputs);
        let (changes, ends) = self.windows.admit(changes)?;
        if !changes.is_empty() {
            let keys = self.top.codecs[0].keys(&changes.columns)?;
            for (position, end) in ends.into_iter().enumerate() {
                if !self.top.partitions.contains_key(keys.row(position)) {
                    self.top.partition(keys.row(position), round.clock);
                    self.windows.add(end, keys.row(position).into());
                }
            }
            self.top.absorb(&changes, &keys, round.clock)?;
        }
        let (mut output, ranks) = (Output::default(), self.top.spec.ranks.clone());
        for key in self.windows.close(&round) {
            let rows = self.top.remove(&key).map(|partition| partition.rows_at(&ranks));
            output.by_rank(Vec::new(), rows.unwrap_or_default(), ranks.start + 1);
        }
        Ok(Round { changes: self.top.decoded(&output)?, ..round })
    }

    fn state_bytes(&self) -> usize {
        self.top.state_bytes()
    }
}
