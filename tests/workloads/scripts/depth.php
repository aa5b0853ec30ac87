<?php
// SPDX-License-Identifier: Apache-2.0
// depth.php recursion|layers: times a loop under 28 calls of one function, or of one each.
function clock() {
    $usage = getrusage();
    return ($usage['ru_utime.tv_sec'] + $usage['ru_stime.tv_sec']) * 1e3
        + ($usage['ru_utime.tv_usec'] + $usage['ru_stime.tv_usec']) / 1e3;
}

function handle_request_0() {
    for ($round = 0; $round < 3; $round++) {
        $start = clock();
        for ($i = 0; $i < 10000000; $i++);
        echo 'took ', clock() - $start, "\n";
    }
}

function descend($depth) {
    $depth ? descend($depth - 1) : handle_request_0();
}

for ($n = 1; $n <= 28; $n++) eval("function handle_request_$n() { handle_request_" . ($n - 1) . '(); }');
sleep(2);
$argv[1] == 'layers' ? handle_request_28() : descend(27);
