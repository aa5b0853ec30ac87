// SPDX-License-Identifier: Apache-2.0
//! Usage: main MS. Gives 70% and 30% of that much work to two labels, once a line has come.
use pyroprof_labels::{labelled, with_labels};
use std::future::Future;
use std::sync::Arc;
use std::task::{Context, Wake};

extern "C" {
    fn clock() -> i64;
}

fn spin(ms: f64) {
    let end = unsafe { clock() } + (ms * 1000.0) as i64;
    while unsafe { clock() } < end {
        for i in 0..50000 {
            unsafe { std::ptr::read_volatile(&i) };
        }
    }
}

struct Nobody;

impl Wake for Nobody {
    fn wake(self: Arc<Self>) {}
}

fn main() {
    let ms: f64 = std::env::args().nth(1).unwrap().parse().unwrap();
    let waker = Arc::new(Nobody).into();
    println!("ready");
    std::io::stdin().read_line(&mut String::new()).unwrap();
    spin(ms / 2.0);
    for _ in 0..10 {
        with_labels(&[("controller", "hidden"), ("controller", "order")], || spin(0.07 * ms));
        let search = labelled(vec![("controller", "search")], async { spin(0.03 * ms) });
        assert!(Box::pin(search).as_mut().poll(&mut Context::from_waker(&waker)).is_ready());
    }
}
