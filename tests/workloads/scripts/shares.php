<?php
// SPDX-License-Identifier: Apache-2.0
// shares.php SECONDS: spends its time at 60/30/10 and prints the shares, and then shows other calls.
namespace Shop;

function clock() {
    $usage = getrusage();
    return $usage['ru_utime.tv_sec'] + $usage['ru_stime.tv_sec']
        + ($usage['ru_utime.tv_usec'] + $usage['ru_stime.tv_usec']) / 1e6;
}

function count_to($limit) {
    for ($i = $sum = 0; $i < $limit; $i++) $sum = ($sum + $i) % 1009; // counts
    return $sum;
}

function spin($seconds) {
    for ($end = clock() + $seconds; clock() < $end;) count_to(20000); // spins
}

class Cart {
    function sixty() {
        spin(0.06); // sixty
    }

    static function thirty() {
        spin(0.03); // thirty
    }
}

function ten() {
    spin(0.01); // ten
}

function descend($depth) {
    $depth > 1 ? descend($depth - 1) : spin(SHORT);
}

function digest() {
    for ($end = clock() + SHORT; clock() < $end;) sha1(str_repeat('x', 100000));
}

function call_back() {
    $pair = [1, 2];
    usort($pair, function ($left, $right) { // closure
        spin(SHORT);
        return $left - $right;
    });
}

function inner() {
    spin(SHORT);
    yield 1;
}

function middle() {
    yield from inner(); // delegates
    yield 2;
}

function outer() {
    yield from middle();
}

function consume() {
    foreach (outer() as $value);
}

function in_fiber() {
    spin(SHORT);
}

function spin_even() {
    spin(0.002);
}

function spin_odd() {
    spin(0.002);
}

// The code of an eval is freed when it ends, and the next one takes its place.
function make_and_free() {
    for ($end = clock() + 3 * SHORT, $turn = 0; clock() < $end; $turn++) {
        if ($turn % 2) eval('\Shop\spin_odd();'); // odd
        else eval('\Shop\spin_even();'); // even
    }
}

define('SHORT', $argv[1] / 16);
echo "ready\n";
fgets(STDIN);
$cart = new Cart;
for ($spent = [0, 0, 0]; array_sum($spent) < $argv[1];) {
    $times = [clock()];
    $cart->sixty();
    $times[] = clock();
    Cart::thirty();
    $times[] = clock();
    ten();
    $times[] = clock();
    foreach ($spent as $i => $_) $spent[$i] += $times[$i + 1] - $times[$i];
}
descend(300);
digest();
call_back();
consume();
make_and_free();
if (class_exists('Fiber')) (new \Fiber('Shop\in_fiber'))->start();
echo implode(' ', $spent), "\n";
