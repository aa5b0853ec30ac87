<?php
// SPDX-License-Identifier: Apache-2.0
// While the file "excimer" exists, appends each request's samples to it, as names from the root.
if (file_exists($log = '/tmp/zoo-data/excimer')) {
    $excimer = new ExcimerProfiler;
    $excimer->setEventType(EXCIMER_CPU);
    $excimer->setPeriod(0.01);
    $excimer->setFlushCallback(function ($samples) use ($log) {
        foreach ($samples as $sample) {
            $named = array_filter($sample->getTrace(), fn($frame) => isset($frame['function']));
            $names = array_map(fn($f) => ltrim(($f['class'] ?? '') . "::$f[function]", ':'), $named);
            $line = json_encode([array_reverse($names), $sample->getEventCount()]);
            file_put_contents($log, "$line\n", FILE_APPEND);
        }
    }, 100000);
    $excimer->start();
}
