<?php
// SPDX-License-Identifier: Apache-2.0
// throws.php ROUNDS: throws in three ways in each round, and prints how many it caught.
function thrower() { throw new RangeException("thrown"); }
$ways = [fn() => thrower(), fn() => intdiv(1, 0), fn() => array_map("thrower", [1])];
$caught = 0;
for ($round = 0; $round < $argv[1]; $round++) {
    foreach ($ways as $way) {
        try { $way(); } catch (Throwable $error) { $caught++; }
    }
}
echo $caught;
