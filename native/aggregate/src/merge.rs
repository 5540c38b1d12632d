//! How the means of two sets of moments combine, which depends on Spark's version.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Merge {
    /// From Spark 4.3 an empty side is no distance from the other. Before, the distance between a
    /// large mean and the empty side's zero could overflow, and make the higher moments NaN.
    skips_empty_side: bool,
}

/// The combined mean, the distance between the two means, and that distance over the combined count.
pub struct Means {
    pub mean: f64,
    pub delta: f64,
    pub step: f64,
}

impl Merge {
    /// `None` if the input is single values.
    pub fn of(merges: bool, skips_empty_side: bool) -> Option<Self> {
        merges.then_some(Self { skips_empty_side })
    }
}

impl Means {
    /// Each side is a count and a mean.
    pub fn of(merge: Option<Merge>, (n, mean): (f64, f64), (m, other): (f64, f64)) -> Self {
        if merge.is_some_and(|merge| merge.skips_empty_side) && (n == 0.0 || m == 0.0) {
            return Self { mean: if n == 0.0 { other } else { mean }, delta: 0.0, step: 0.0 };
        }
        let delta = other - mean;
        let step = if n + m == 0.0 { 0.0 } else { delta / (n + m) };
        Self { mean: mean + step * m, delta, step }
    }
}
