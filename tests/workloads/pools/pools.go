// SPDX-License-Identifier: Apache-2.0

// An idle HTTP server, beside a request that holds its thread in a system call.
package main

import (
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"syscall"
)

//go:noinline
func read_backend() {
	ends, _ := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	syscall.Read(ends[0], make([]byte, 1))
}

func main() {
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	go read_backend()
	runtime.GC()
	os.WriteFile("ready", nil, 0o644)
	http.Serve(listener, nil)
}
