// SPDX-License-Identifier: Apache-2.0
// Prints "ready", and after a line of input leaks, makes garbage, waits and parks goroutines. It
// then writes runtime/pprof's own profiles, closes its output, and stays.
package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"sync"
	"time"
)

var (
	kept    [][]byte
	dropped []byte
	lock    sync.Mutex
	never   = make(chan int)
)

func block(size int) []byte { return make([]byte, size) }

// It is inlined into its callers, and so is block().
func entry(size int) []byte { return block(size) }

//go:noinline
func leak() { kept = append(kept, make([]byte, 40000)) }

//go:noinline
func cache() { kept = append(kept, entry(12000)) }

//go:noinline
func churn() { dropped = make([]byte, 100000) }

//go:noinline
func awaitReply() { <-time.After(20 * time.Millisecond) }

//go:noinline
func holdLock(done *sync.WaitGroup) {
	for i := 0; i < 10; i++ {
		lock.Lock()
		time.Sleep(10 * time.Millisecond)
		lock.Unlock()
	}
	done.Done()
}

//go:noinline
func receive() { <-never }

//go:noinline
func nap() { time.Sleep(time.Hour) }

//go:noinline
func acquire() { lock.Lock() }

//go:noinline
func accept(listener net.Listener) { listener.Accept() }

//go:noinline
func read() { os.Stdin.Read(make([]byte, 1)) }

func park(receivers int) {
	for i := 0; i < receivers; i++ {
		labels := pprof.Labels("tenant", []string{"north", "north", "south"}[i%3])
		go pprof.Do(context.Background(), labels, func(context.Context) { receive() })
	}
	lock.Lock()
	for i := 0; i < 7; i++ {
		go nap()
		go acquire()
	}
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	go accept(listener)
	go read()
}

func main() {
	var done sync.WaitGroup
	receivers, _ := strconv.Atoi(os.Args[1])

	runtime.SetBlockProfileRate(1)
	runtime.SetMutexProfileFraction(1)
	fmt.Println("ready")
	fmt.Scanln()
	for i := 0; i < 1000; i++ {
		leak()
		cache()
		churn()
		churn()
	}
	for i := 0; i < 4; i++ {
		done.Add(1)
		go holdLock(&done)
		awaitReply()
	}
	done.Wait()
	park(receivers)
	time.Sleep(time.Second)
	runtime.GC()
	runtime.GC()
	for _, name := range []string{"heap", "block", "mutex", "goroutine"} {
		file, _ := os.Create("own." + name + ".pb.gz")
		pprof.Lookup(name).WriteTo(file, 0)
		file.Close()
	}
	os.Stdout.Close()
	time.Sleep(time.Hour)
}
