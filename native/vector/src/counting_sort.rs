//! A counting sort that groups rows by a small integer, such as a partition id.

/// Sorts rows stably by their entry in `group_ids`. Every id must be below `group_count`.
///
/// Returns `(rows, starts)`, where the rows of group `g` are `rows[starts[g]..starts[g + 1]]`.
pub fn group_rows(group_ids: &[u32], group_count: usize) -> (Vec<u32>, Vec<u32>) {
    let mut starts = vec![0u32; group_count + 1];
    group_ids.iter().for_each(|&group| starts[group as usize] += 1);
    let mut total = 0;
    for end in &mut starts {
        total += *end;
        *end = total;
    }
    let mut rows = vec![0; group_ids.len()];
    // `starts` now holds each group's end. Filling backwards moves each entry to its group's start.
    for (row, &group) in group_ids.iter().enumerate().rev() {
        starts[group as usize] -= 1;
        rows[starts[group as usize] as usize] = row as u32;
    }
    (rows, starts)
}
