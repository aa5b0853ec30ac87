// SPDX-License-Identifier: Apache-2.0
//! Two threads that index and sort words for as many milliseconds as the argument says.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

#[inline(never)]
fn count_words(seed: usize) -> usize {
    let mut counts = BTreeMap::new();
    for i in 0..2000 {
        *counts.entry(format!("word{}", (i + seed) * 7919 % 701)).or_insert(0) += 1;
    }
    let mut words: Vec<(String, usize)> = counts.into_iter().collect();
    words.sort_by_key(|entry| entry.1);
    words.len()
}

fn main() {
    let ms = std::env::args().nth(1).unwrap().parse().unwrap();
    let end = Instant::now() + Duration::from_millis(ms);
    let work = move || {
        let mut total = 0;
        while Instant::now() < end {
            total += count_words(total);
        }
        total
    };
    let other = std::thread::spawn(work);
    println!("{}", work() + other.join().unwrap());
}
