//! Converts between instants and local times. The JVM sends each zone's transitions in the plan, so
//! the offsets always agree with the JVM's own time zone rules.

use bellows_plan::DataType;

use super::SECOND;
use crate::function::Signature;

/// The index divides time into buckets of 2^43 microseconds, or 102 days. Few zones have two
/// transitions in one bucket.
const BUCKET_BITS: u32 = 43;

pub struct Zone {
    /// The instants at which the offset changes, in ascending order.
    transitions: Vec<i64>,
    /// The offset from UTC in microseconds before each transition, and then the offset after the
    /// last.
    offsets: Vec<i64>,
    /// The instant up to which `transitions` is complete. Later instants are deferred.
    known_until: i64,
    /// The number of transitions before each bucket, from the first transition's bucket to the
    /// last's.
    index: Vec<u32>,
}

impl Zone {
    pub fn utc() -> Self {
        Self { transitions: Vec::new(), offsets: vec![0], known_until: i64::MAX, index: Vec::new() }
    }

    pub fn from_option(signature: &Signature, option: &str) -> Option<Self> {
        Self::parse(signature.option(option)?)
    }

    /// Parses an option that lists numbers of seconds, separated by spaces: the initial offset, and
    /// then each transition and the offset after it. If the zone has more transitions, the list
    /// ends with the first omitted transition, which has no offset after it.
    pub fn parse(option: &str) -> Option<Self> {
        let numbers = option.split(' ').map(|text| text.parse::<i64>().ok()?.checked_mul(SECOND));
        let numbers: Vec<i64> = numbers.collect::<Option<_>>()?;
        let offsets: Vec<i64> = numbers.iter().copied().step_by(2).collect();
        let mut transitions: Vec<i64> = numbers.iter().copied().skip(1).step_by(2).collect();
        let known_until = if transitions.len() == offsets.len() {
            // Two offsets differ by less than two days, so no earlier local time can be affected by
            // the omitted transition.
            transitions.pop()? - 2 * super::DAY
        } else {
            i64::MAX
        };
        let bucket =
            |transition: Option<&i64>| transition.map_or(0, |transition| transition >> BUCKET_BITS);
        let index = (bucket(transitions.first())..=bucket(transitions.last()))
            .map(|bucket| {
                transitions.partition_point(|&transition| transition >> BUCKET_BITS < bucket) as u32
            })
            .collect();
        Some(Self { transitions, offsets, known_until, index })
    }

    /// The zone in which to read a value of this type. A `TIMESTAMP` uses the session's zone. A
    /// date or a `TIMESTAMP_NTZ` is already local, so it uses UTC.
    pub fn for_type(signature: &Signature, data_type: &DataType) -> Option<Self> {
        match data_type {
            DataType::Timestamp => Self::from_option(signature, "zone"),
            DataType::TimestampNtz | DataType::Date => Some(Self::utc()),
            _ => None,
        }
    }

    /// The offset, if it has never changed.
    pub fn fixed_offset(&self) -> Option<i64> {
        self.transitions.is_empty().then(|| self.offsets[0])
    }

    /// The number of transitions at or before `instant`, which is the index of its offset.
    #[inline]
    fn period(&self, instant: i64) -> usize {
        let Some(first) = self.transitions.first() else { return 0 };
        let bucket = ((instant >> BUCKET_BITS) - (first >> BUCKET_BITS)).max(0) as usize;
        let earlier =
            self.index.get(bucket).map_or(self.transitions.len(), |&count| count as usize);
        earlier
            + self.transitions[earlier..]
                .iter()
                .take_while(|&&transition| transition <= instant)
                .count()
    }

    #[inline]
    pub fn to_local(&self, instant: i64) -> Option<i64> {
        let offset = self.offsets[self.period(instant)];
        instant.checked_add(offset).filter(|_| instant <= self.known_until)
    }

    /// Returns `None` for a local time that a transition skips (a gap) or repeats (an overlap).
    #[inline]
    pub fn to_instant(&self, local: i64) -> Option<i64> {
        // Every offset is less than a day, so only the transitions within a day of the local time
        // matter.
        let first = self.period(local.saturating_sub(super::DAY));
        let mut found = None;
        for period in first..self.offsets.len() {
            let start = period.checked_sub(1).map_or(i64::MIN, |before| self.transitions[before]);
            if start > local.saturating_add(super::DAY) {
                break;
            }
            let instant = local.checked_sub(self.offsets[period])?;
            if start <= instant
                && self.transitions.get(period).is_none_or(|&end| instant < end)
                && found.replace(instant).is_some()
            {
                return None;
            }
        }
        found.filter(|&instant| instant <= self.known_until)
    }
}

#[cfg(test)]
mod tests {
    use bellows_plan::EvalMode;

    use super::*;

    #[test]
    fn the_index_finds_the_period_on_both_sides_of_each_change() {
        let listed = "0 -2717640000 1 -8796094 2 -8796093 3 -5 4 0 5 7 6 8796094 7 1600000000 8";
        let options = [("zone".into(), listed.into())].into();
        let (result, mode) = (&DataType::Int, EvalMode::Ansi);
        let signature = Signature { args: &[], literals: &[], result, mode, options: &options };
        let zone = Zone::from_option(&signature, "zone").unwrap();
        for (before, &transition) in zone.transitions.iter().enumerate() {
            assert_eq!(
                (zone.period(transition - 1), zone.period(transition)),
                (before, before + 1)
            );
        }
        assert_eq!((zone.period(i64::MIN), zone.period(i64::MAX)), (0, 8));
    }
}
