// SPDX-License-Identifier: Apache-2.0
//! The same as throws.cc.
use std::hint::black_box;
use std::panic;

#[inline(never)]
fn often() {
    assert!(black_box(100) == 0, "often");
}

#[inline(never)]
fn seldom() {
    assert!(black_box(1000) == 0, "seldom");
}

fn main() {
    let rounds: u32 = std::env::args().nth(1).unwrap().parse().unwrap();
    panic::set_hook(Box::new(|_| {}));
    for _ in 0..rounds {
        for site in [often, often, often, seldom] {
            assert!(panic::catch_unwind(site).is_err());
        }
    }
}
