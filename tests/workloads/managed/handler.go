// SPDX-License-Identifier: Apache-2.0
// An HTTP handler that waits 400 ms for a back end and sleeps 50 ms, with its clients and that back
// end. After a line of input it serves some requests, and prints the seconds of each wait by its clock.
package main

import (
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const clients, rounds = 8, 40

var (
	backEnd        string
	called, paused atomic.Int64
)

func serve(handler http.HandlerFunc) string {
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	go http.Serve(listener, handler)
	return "http://" + listener.Addr().String()
}

func get(url string) {
	if reply, err := http.Get(url); err == nil {
		reply.Body.Close()
	}
}

//go:noinline
func callBackEnd() { get(backEnd) }

//go:noinline
func pause() { time.Sleep(50 * time.Millisecond) }

func checkout(http.ResponseWriter, *http.Request) {
	began := time.Now()
	callBackEnd()
	middle := time.Now()
	pause()
	called.Add(int64(middle.Sub(began)))
	paused.Add(int64(time.Since(middle)))
}

func main() {
	var done sync.WaitGroup

	http.DefaultTransport.(*http.Transport).MaxIdleConnsPerHost = clients
	backEnd = serve(func(http.ResponseWriter, *http.Request) { time.Sleep(400 * time.Millisecond) })
	front := serve(checkout)
	fmt.Println("ready")
	fmt.Scanln()
	for i := 0; i < clients; i++ {
		done.Add(1)
		go func() {
			for j := 0; j < rounds; j++ {
				get(front)
			}
			done.Done()
		}()
		time.Sleep(57 * time.Millisecond)
	}
	done.Wait()
	fmt.Println(time.Duration(called.Load()).Seconds(), time.Duration(paused.Load()).Seconds())
}
