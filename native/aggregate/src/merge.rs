//! Combines the means of two sets of moments. The formula depends on the Spark version.

/// The formula for merging buffers of moments. An `Option<Merge>` is `None` if the input is single
/// values rather than buffers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Merge {
    /// True from Spark 4.3, which takes the difference of the means to be zero if either side is
    /// empty. In earlier versions, the difference between a large mean and an empty side's zero
    /// could overflow, and make the higher moments NaN.
    skips_empty_side: bool,
}

/// The merged mean, with the intermediate values that the higher moments need.
pub struct MergedMean {
    pub mean: f64,
    /// The incoming mean minus the current mean.
    pub delta: f64,
    /// `delta` divided by the combined count.
    pub step: f64,
}

impl Merge {
    /// Returns `None` if `merges` is false, which means that the input is single values.
    pub fn of(merges: bool, skips_empty_side: bool) -> Option<Self> {
        merges.then_some(Self { skips_empty_side })
    }
}

impl MergedMean {
    /// Merges the current count and mean with an incoming count and mean.
    pub fn combine(
        merge: Option<Merge>,
        (n, mean): (f64, f64),
        (other_n, other_mean): (f64, f64),
    ) -> Self {
        if merge.is_some_and(|merge| merge.skips_empty_side) && (n == 0.0 || other_n == 0.0) {
            return Self { mean: if n == 0.0 { other_mean } else { mean }, delta: 0.0, step: 0.0 };
        }
        let delta = other_mean - mean;
        let step = if n + other_n == 0.0 { 0.0 } else { delta / (n + other_n) };
        Self { mean: mean + step * other_n, delta, step }
    }
}
