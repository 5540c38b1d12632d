//! Brings together the rows that have the same small number.

/// The rows in order of their numbers, which are below `count`, and otherwise in their own order.
/// Also where each number's rows start, and then where the last one's end.
pub fn group_rows(numbers: &[u32], count: usize) -> (Vec<u32>, Vec<u32>) {
    let mut starts = vec![0u32; count + 1];
    numbers.iter().for_each(|&number| starts[number as usize] += 1);
    let mut total = 0;
    for end in &mut starts {
        total += *end;
        *end = total;
    }
    let mut rows = vec![0; numbers.len()];
    for (row, &number) in numbers.iter().enumerate().rev() {
        starts[number as usize] -= 1;
        rows[starts[number as usize] as usize] = row as u32;
    }
    (rows, starts)
}
