<?php
// SPDX-License-Identifier: Apache-2.0
// Each request resets opcache, and the next compiles a file with other names into the same memory.
function spin() {
    for ($end = microtime(true) + 0.02; microtime(true) < $end;) for ($i = 0; $i < 5000; $i++);
}
function spin_aaaa() { spin(); }
function spin_bbbb() { spin(); }

$kind = rand(0, 1) ? 'aaaa' : 'bbbb';
file_put_contents($file = __DIR__ . "/$kind.php", "<?php function in_$kind() { spin_$kind(); }");
require $file;
"in_$kind"();
echo opcache_get_status(false)['opcache_statistics']['manual_restarts'];
opcache_reset();
