// SPDX-License-Identifier: Apache-2.0
// Usage: main MS. Gives 70% and 30% of that much work to two labels, once a line has come.
package main

import (
	"context"
	"fmt"
	"os"
	"runtime/pprof"
	"strconv"
	"syscall"
)

var sink uint64

func used() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e6
}

func spin(ms float64) {
	for end := used() + ms; used() < end; {
		for i := uint64(0); i < 100000; i++ {
			sink = sink*31 + i
		}
	}
}

//go:noinline
func idle(ms float64) { spin(ms) }

//go:noinline
func order(ms float64) { spin(ms) }

//go:noinline
func search(ms float64) { spin(ms) }

// The work is done by a goroutine that has inherited the labels.
func handle(controller string, work func(float64), ms float64) {
	labels := pprof.Labels("controller", controller, "span_id", "cd00000000000001")
	pprof.Do(context.Background(), labels, func(context.Context) {
		done := make(chan bool)
		go func() { work(ms); close(done) }()
		<-done
	})
}

func main() {
	ms, _ := strconv.ParseFloat(os.Args[1], 64)
	fmt.Println("ready")
	_, _ = fmt.Scanln()
	idle(ms / 2)
	for i := 0; i < 10; i++ {
		handle("order", order, 0.07*ms)
		handle("search", search, 0.03*ms)
	}
}
