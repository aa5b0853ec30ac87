// SPDX-License-Identifier: Apache-2.0

// A service with net/http/pprof and godeltaprof. Each GET /work does the same known things.
package main

import (
	"encoding/json"
	"log"
	"net/http"
	_ "net/http/pprof"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	_ "github.com/grafana/pyroscope-go/godeltaprof/http/pprof"
)

var (
	kept    [][]byte
	dropped []byte
	never   = make(chan int)
)

//go:noinline
func allocate() {
	for i := 0; i < 100; i++ {
		dropped = make([]byte, 65536)
		if i%4 == 0 {
			kept[len(kept)-1-i/4] = dropped
		}
	}
	dropped = nil
}

//go:noinline
func awaitChannel() time.Duration {
	start := time.Now()
	<-time.After(300 * time.Millisecond)
	return time.Since(start)
}

// Go charges a wait for a mutex to the stack that unlocks it.
//
//go:noinline
func holdMutex() time.Duration {
	var mutex sync.Mutex
	waited := make(chan time.Duration, 1)
	mutex.Lock()
	go func() {
		start := time.Now()
		mutex.Lock()
		waited <- time.Since(start)
	}()
	time.Sleep(300 * time.Millisecond)
	mutex.Unlock()
	return <-waited
}

//go:noinline
func parked() { <-never }

//go:noinline
func compute() {
	for start := time.Now(); time.Since(start) < 500*time.Millisecond; {
	}
}

func work(out http.ResponseWriter, _ *http.Request) {
	kept = append(kept, make([][]byte, 25)...)
	allocate()
	compute()
	for i := 0; i < 7; i++ {
		go parked()
	}
	times := map[string]time.Duration{"block": awaitChannel(), "mutex": holdMutex()}
	runtime.GC()
	runtime.GC()
	json.NewEncoder(out).Encode(times)
}

func main() {
	debug.SetGCPercent(-1) // starting a collection allocates, under whoever caused it
	runtime.MemProfileRate = 1
	runtime.SetBlockProfileRate(1)
	runtime.SetMutexProfileFraction(1)
	http.HandleFunc("/work", work)
	log.Fatal(http.ListenAndServe(os.Args[1], nil))
}
